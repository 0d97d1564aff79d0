package kerberos

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
)

// IsKeytab reports whether an option's value is a keytab itself, and so a secret, and not a path.
func IsKeytab(value string) bool {
	return strings.HasPrefix(value, "\x05\x02") || strings.HasPrefix(value, "BQIAA")
}

func (l *Login) fromKeytab() error {
	keys, err := readKeytab(l.keytab)
	if err != nil {
		return err
	}
	var held []string
	for _, entry := range keys.Entries {
		held = append(held, entry.Principal.String())
	}
	slices.Sort(held)
	held = slices.Compact(held)
	principal := l.principal
	if principal == "" && len(held) == 1 {
		principal = held[0]
	} else if !strings.Contains(principal, "@") {
		principal += "@" + cmp.Or(l.config.LibDefaults.DefaultRealm, keys.Entries[0].Principal.Realm)
	}
	if !slices.Contains(held, principal) {
		return fmt.Errorf("%s is %q, but the keytab has keys for %s: name one of those", OptionPrincipal, l.principal, strings.Join(held[:min(len(held), 4)], ", "))
	}

	// The KDC picks among the kinds of encryption offered, so offer only those with a key.
	conf := *l.config
	conf.LibDefaults.DefaultTktEnctypeIDs = nil
	for _, kind := range l.config.LibDefaults.DefaultTktEnctypeIDs {
		for _, entry := range keys.Entries {
			if entry.Key.KeyType == kind && entry.Principal.String() == principal {
				conf.LibDefaults.DefaultTktEnctypeIDs = append(conf.LibDefaults.DefaultTktEnctypeIDs, kind)
				break
			}
		}
	}
	action := "log in to Kerberos as " + principal
	if len(conf.LibDefaults.DefaultTktEnctypeIDs) == 0 {
		return fmt.Errorf("%s: the keytab has no key of a kind that krb5.conf allows: export one with AES keys", action)
	}
	at := strings.LastIndexByte(principal, '@')
	name, realm := principal[:at], principal[at+1:]
	c := client.NewWithKeytab(name, realm, keys, &conf, client.DisablePAFXFAST(true))
	request, err := messages.NewASReqForTGT(realm, &conf, c.Credentials.CName())
	if err != nil {
		return explain(action, err)
	}
	reply, err := c.ASExchange(realm, request, 0)
	if err != nil {
		return explain(action, err)
	}
	return l.adoptReply(reply.KDCRepFields)
}

// readKeytab never passes on the library's errors, which quote the keys.
func readKeytab(value string) (*keytab.Keytab, error) {
	content, what := value, "the value of "+OptionKeytab
	if !IsKeytab(value) {
		if len(value) > 4096 || strings.ContainsAny(value, "\x00\n") {
			return nil, fmt.Errorf("%s is neither a path nor a keytab", what)
		}
		data, err := os.ReadFile(value)
		if err != nil {
			return nil, fmt.Errorf("read the keytab: %s: check %s", flat(err), OptionKeytab)
		}
		content, what = string(data), value
	}
	if data, err := base64.StdEncoding.DecodeString(content); err == nil {
		content = string(data)
	}
	// A reference to a file drops its final newline, which here is a part of the last entry.
	for _, end := range []string{"", "\n", "\r", "\r\n"} {
		keys := keytab.New()
		if guarded("", func() error { return keys.Unmarshal([]byte(content + end)) }) == nil && len(keys.Entries) > 0 {
			return keys, nil
		}
	}
	return nil, errors.New(what + " is not a keytab, or is cut short: export it again")
}
