package kerberos

import (
	"bytes"
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/messages"
)

const orKeytab = "or set " + OptionKeytab + " and " + OptionPrincipal

// fromCache takes the ticket that kinit left, and renews it in memory.
func (l *Login) fromCache() error {
	path, err := l.cachePath()
	if err != nil {
		return err
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return fmt.Errorf("there is no Kerberos ticket (%s): run kinit, %s", flat(err), orKeytab)
	}
	if l.tgt == nil || !bytes.Equal(data, l.cached) {
		var cache credentials.CCache
		err := guarded("", func() error { return cache.Unmarshal(data) })
		tgt, found := cache.GetEntry(grantingService(cache.GetClientRealm()))
		if err != nil || !found {
			return fmt.Errorf("the ticket cache %s holds no ticket-granting ticket: run kinit, %s", path, orKeytab)
		}
		// Other programs add service tickets to the file, which must not undo a renewal.
		if l.tgt == nil || !tgt.AuthTime.Equal(l.tgt.AuthTime) || tgt.EndTime.After(l.tgt.EndTime) {
			if err := l.adopt(tgt); err != nil {
				return err
			}
		}
		l.cached = data
	}
	switch {
	case !l.now().Before(l.tgt.EndTime):
		return fmt.Errorf("the Kerberos ticket in %s expired at %s: run kinit, %s", path, l.tgt.EndTime.UTC().Format(time.RFC3339), orKeytab)
	case l.due() && l.tgt.RenewTill.After(l.tgt.EndTime):
		return l.renew()
	}
	return nil
}

func (l *Login) renew() error {
	const action = "renew the Kerberos ticket"
	var ticket messages.Ticket
	if err := ticket.Unmarshal(l.tgt.Ticket); err != nil {
		return explain(action, err)
	}
	realm := l.tgt.Client.Realm
	_, reply, err := l.client.TGSREQGenerateAndExchange(grantingService(realm), realm, ticket, l.tgt.Key, true)
	if err != nil {
		return explain(action, err)
	}
	return l.adoptReply(reply.KDCRepFields)
}

// cachePath finds the file as kinit does. Caches in the kernel or in a daemon cannot be read.
func (l *Login) cachePath() (string, error) {
	uid := strconv.Itoa(os.Getuid())
	name := cmp.Or(os.Getenv("KRB5CCNAME"), l.cacheName, "/tmp/krb5cc_%{uid}")
	name = strings.NewReplacer("%{uid}", uid, "%{euid}", uid, "%{USERID}", uid, "%{TEMP}", os.TempDir()).Replace(name)
	kind, rest, typed := strings.Cut(name, ":")
	switch {
	case !typed, len(kind) == 1, strings.Contains(kind, "/"): // A path, perhaps with a drive.
		return name, nil
	case kind == "FILE":
		return rest, nil
	case kind == "DIR" && strings.HasPrefix(rest, ":"):
		return rest[1:], nil
	case kind == "DIR":
		primary, _ := os.ReadFile(filepath.Join(rest, "primary")) // Without it, the default name holds.
		return filepath.Join(rest, cmp.Or(strings.TrimSpace(string(primary)), "tkt")), nil
	}
	// Java ignores default_ccache_name, so Hadoop's users may have this file beside it.
	if _, err := os.Stat("/tmp/krb5cc_" + uid); err == nil && os.Getenv("KRB5CCNAME") == "" {
		return "/tmp/krb5cc_" + uid, nil
	}
	return "", fmt.Errorf("a Kerberos ticket cache of the type %s cannot be read: export KRB5CCNAME=FILE:/tmp/krb5cc_%s and run kinit, %s", kind, uid, orKeytab)
}
