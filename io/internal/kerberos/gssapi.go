package kerberos

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/crypto/etype"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/flags"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/spnego"
	"github.com/jcmturner/gokrb5/v8/types"
)

// Protection is how SASL guards the messages that follow a login. A greater one is stronger.
type Protection byte

// The values are the bits of RFC 4752.
const (
	Authentication Protection = 1 << iota
	Integrity
	Privacy
)

// The parts of a wrap token's header, from RFC 4121.
const (
	wrapHeaderBytes = 16
	fromAcceptor    = 1
	sealed          = 2
	acceptorSubkey  = 4
)

// GSSAPI is the client's side of SASL's mechanism of that name, for one connection. The
// server must prove itself too. Wrap and Unwrap may run beside each other, but neither
// beside itself.
type GSSAPI struct {
	least, chosen  Protection
	sent           types.Authenticator
	key            types.EncryptionKey
	cipher         etype.EType // Set once the server has proved itself.
	keyFlag        byte
	sends, expects uint64
}

// GSSAPI starts a login to a service, and returns the first token to send. It will take
// the strongest protection that the server offers, and no less than least.
func (l *Login) GSSAPI(ctx context.Context, service string, least Protection) (*GSSAPI, []byte, error) {
	t, err := l.Ticket(ctx, service)
	if err != nil {
		return nil, nil, err
	} else if t.Key.KeyType == etypeID.RC4_HMAC || t.Key.KeyType == etypeID.DES3_CBC_SHA1_KD {
		return nil, nil, fmt.Errorf("the KDC gave a ticket for %s with an RC4 or DES key, which is not supported: allow AES for that principal", service)
	}
	wanted := []int{gssapi.ContextFlagMutual, gssapi.ContextFlagInteg, gssapi.ContextFlagConf, gssapi.ContextFlagSequence, gssapi.ContextFlagReplay}
	token, err := spnego.NewKRB5TokenAPREQ(t.Client, t.Ticket, t.Key, wanted, []int{flags.APOptionMutualRequired})
	if err != nil {
		return nil, nil, err
	}
	first, err := token.Marshal()
	if err == nil {
		err = token.APReq.DecryptAuthenticator(t.Key) // The only way to learn what the library put in it.
	}
	sent := token.APReq.Authenticator
	return &GSSAPI{least: least, sent: sent, key: t.Key, sends: uint64(sent.SeqNumber)}, first, err
}

// Protection is zero until the login is complete.
func (g *GSSAPI) Protection() Protection { return g.chosen }

// Step answers a challenge. There are two, and the first has an empty answer.
func (g *GSSAPI) Step(challenge []byte) (answer []byte, err error) {
	err = guarded("the server's Kerberos token is malformed", func() (err error) {
		if g.cipher == nil {
			return g.verifyServer(challenge)
		}
		answer, err = g.choose(challenge)
		return err
	})
	return answer, err
}

func (g *GSSAPI) verifyServer(challenge []byte) error {
	var token spnego.KRB5Token
	var reply messages.EncAPRepPart
	if err := token.Unmarshal(challenge); err == nil && token.IsKRBError() {
		return explain("the server refused the Kerberos ticket", token.KRBError)
	}
	plain, err := crypto.DecryptEncPart(token.APRep.EncPart, g.key, keyusage.AP_REP_ENCPART)
	if err != nil || reply.Unmarshal(plain) != nil || !reply.CTime.Equal(g.sent.CTime) || reply.Cusec != g.sent.Cusec {
		return errors.New("the server did not prove that it has its Kerberos principal's key")
	}
	if len(reply.Subkey.KeyValue) > 0 {
		g.key, g.keyFlag = reply.Subkey, acceptorSubkey
	}
	g.expects = uint64(uint32(reply.SequenceNumber))
	g.cipher, err = crypto.GetEtype(g.key.KeyType)
	return err
}

func (g *GSSAPI) choose(challenge []byte) ([]byte, error) {
	offer, err := g.Unwrap(challenge)
	if err != nil {
		return nil, err
	}
	for _, p := range []Protection{Privacy, Integrity, Authentication} {
		if len(offer) != 4 || Protection(offer[0])&p == 0 || p < g.least {
			continue
		}
		choice := []byte{byte(p), 0xff, 0xff, 0xff} // Then the longest message that we take.
		if p == Authentication {
			clear(choice[1:])
		}
		answer, err := g.Wrap(choice)
		g.chosen = p
		return answer, err
	}
	return nil, errors.New("the server offers less protection than the configuration asks for")
}

// Wrap signs a message, and under Privacy encrypts it.
func (g *GSSAPI) Wrap(message []byte) ([]byte, error) {
	header := binary.BigEndian.AppendUint64([]byte{5, 4, g.keyFlag, 0xff, 0, 0, 0, 0}, g.sends)
	g.sends++
	if g.chosen == Privacy {
		header[2] |= sealed
		_, encrypted, err := g.cipher.EncryptMessage(g.key.KeyValue, slices.Concat(message, header), keyusage.GSSAPI_INITIATOR_SEAL)
		return append(header, encrypted...), err
	}
	sum, err := g.cipher.GetChecksumHash(g.key.KeyValue, slices.Concat(message, header), keyusage.GSSAPI_INITIATOR_SEAL)
	binary.BigEndian.PutUint16(header[4:], uint16(len(sum)))
	return slices.Concat(header, message, sum), err
}

var errForged = errors.New("a message from the server fails its Kerberos check")

// Unwrap returns the server's next message, and refuses one that was changed, repeated or
// sent in the clear under Privacy.
func (g *GSSAPI) Unwrap(token []byte) ([]byte, error) {
	if len(token) <= wrapHeaderBytes || token[0] != 5 || token[1] != 4 || token[2]&fromAcceptor == 0 || binary.BigEndian.Uint64(token[8:]) != g.expects {
		return nil, errForged
	}
	g.expects++
	header, body := bytes.Clone(token[:wrapHeaderBytes]), token[wrapHeaderBytes:]
	extra, rotation := int(binary.BigEndian.Uint16(header[4:])), int(binary.BigEndian.Uint16(header[6:]))%len(body)
	body = slices.Concat(body[rotation:], body[:rotation])
	clear(header[6:8])
	if header[2]&sealed == 0 {
		clear(header[4:6])
		end := len(body) - extra
		if end < 0 || g.chosen == Privacy || !g.cipher.VerifyChecksum(g.key.KeyValue, slices.Concat(body[:end], header), body[end:], keyusage.GSSAPI_ACCEPTOR_SEAL) {
			return nil, errForged
		}
		return body[:end], nil
	}
	var plain []byte
	err := guarded("", func() (err error) {
		plain, err = g.cipher.DecryptMessage(g.key.KeyValue, body, keyusage.GSSAPI_ACCEPTOR_SEAL)
		return err
	})
	if err != nil || len(plain) < extra+wrapHeaderBytes || !bytes.HasSuffix(plain, header) {
		return nil, errForged
	}
	return plain[:len(plain)-extra-wrapHeaderBytes], nil
}
