package hdfstest

import (
	"encoding/binary"
	"os"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// Kinit does what the program of that name does: it gets a ticket for [Principal] from the
// KDC, and writes it to a cache file. It returns when the ticket will end.
func (c *Cluster) Kinit(cache string, lifetime time.Duration) (end time.Time, _ error) {
	conf, err := config.Load(c.Krb5Conf)
	if err != nil {
		return end, err
	}
	keys, err := keytab.Load(c.Keytab)
	if err != nil {
		return end, err
	}
	conf.LibDefaults.TicketLifetime = lifetime
	name, realm := types.ParseSPNString(Principal)
	request, err := messages.NewASReqForTGT(realm, conf, name)
	if err != nil {
		return end, err
	}
	reply, err := client.NewWithKeytab(name.PrincipalNameString(), realm, keys, conf, client.DisablePAFXFAST(true)).ASExchange(realm, request, 0)
	if err != nil {
		return end, err
	}
	ticket, err := reply.Ticket.Marshal()
	if err != nil {
		return end, err
	}

	// Version 4 of MIT's format, with no header fields.
	file, part := []byte{5, 4, 0, 0}, reply.DecryptedEncPart
	number := func(n int64) { file = binary.BigEndian.AppendUint32(file, uint32(n)) }
	counted := func(data string) { number(int64(len(data))); file = append(file, data...) }
	for _, principal := range []types.PrincipalName{name, name, part.SName} {
		number(int64(principal.NameType))
		number(int64(len(principal.NameString)))
		counted(realm)
		for _, component := range principal.NameString {
			counted(component)
		}
	}
	file = binary.BigEndian.AppendUint16(file, uint16(part.Key.KeyType))
	counted(string(part.Key.KeyValue))
	for _, at := range []int64{part.AuthTime.Unix(), part.AuthTime.Unix(), part.EndTime.Unix(), 0} {
		number(at)
	}
	file = append(file, make([]byte, 1+4+4+4)...) // No second key, flags, addresses or authorization data.
	counted(string(ticket))
	counted("")
	return part.EndTime, os.WriteFile(cache, file, 0o600)
}
