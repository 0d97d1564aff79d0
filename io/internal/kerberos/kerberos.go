// Package kerberos logs in as Paimon's catalog options say, from a keytab or from the
// ticket cache of kinit, and stays logged in. It runs nothing in the background.
package kerberos

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/client"
	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
	"golang.org/x/sync/semaphore"
)

// Paimon's catalog options, and Flink's name for the path of krb5.conf.
const (
	OptionKeytab      = "security.kerberos.login.keytab"
	OptionPrincipal   = "security.kerberos.login.principal"
	OptionTicketCache = "security.kerberos.login.use-ticket-cache"
	OptionConfig      = "security.kerberos.krb5-conf.path"

	OptionOldKeytab    = "security.keytab"
	OptionOldPrincipal = "security.principal"
)

// Options lists what [New] reads.
var Options = []string{OptionKeytab, OptionPrincipal, OptionTicketCache, OptionConfig, OptionOldKeytab, OptionOldPrincipal}

// ErrUnreachable marks a failure that may pass. No error of this package wraps any other,
// so an absent keytab cannot be taken for an absent table.
var ErrUnreachable = errors.New("no Kerberos KDC answers")

// retryAfter is how long a failed login stands, so that parallel calls with a wrong key
// do not lock the account.
const retryAfter = time.Second

// Login is one identity. It is safe for concurrent use, and needs no closing.
type Login struct {
	config            *config.Config
	keytab, principal string
	cacheName         string
	now               func() time.Time

	lock     *semaphore.Weighted // A mutex that a caller can stop waiting for.
	tgt      *credentials.Credential
	client   *client.Client
	cached   []byte // The ticket cache as it was last read.
	err      error
	failedAt time.Time
}

// HasKeytab reports whether the options ask for a login from a keytab.
func HasKeytab(options map[string]string) bool {
	return options[OptionKeytab] != "" || options[OptionOldKeytab] != ""
}

// New checks the options and reads krb5.conf. It makes no request. References in the
// options must have been resolved: the keytab and krb5.conf may each be a path or the
// content, and the keytab's content may be in base64.
func New(options map[string]string) (*Login, error) {
	l := &Login{
		keytab:    cmp.Or(options[OptionKeytab], options[OptionOldKeytab]),
		principal: strings.TrimSpace(cmp.Or(options[OptionPrincipal], options[OptionOldPrincipal])),
		now:       time.Now,
		lock:      semaphore.NewWeighted(1),
	}
	useCache, err := strconv.ParseBool(strings.ToLower(cmp.Or(options[OptionTicketCache], "true")))
	switch {
	case err != nil:
		return nil, fmt.Errorf("%s is %q: write true or false", OptionTicketCache, options[OptionTicketCache])
	case l.keytab == "" && l.principal != "":
		return nil, fmt.Errorf("%s is set without %s: set both, or neither to use the ticket of kinit", OptionPrincipal, OptionKeytab)
	case l.keytab == "" && !useCache:
		return nil, fmt.Errorf("%s is false, and there is no keytab: set %s and %s", OptionTicketCache, OptionKeytab, OptionPrincipal)
	}
	if l.config, l.cacheName, err = loadConfig(options[OptionConfig]); err != nil {
		return nil, err
	}
	return l, nil
}

// Client returns a client with a valid ticket-granting ticket. Call it for each new
// connection. Once half of that ticket's life has passed, it logs in again from the
// keytab, which it reads afresh, or renews the cache's ticket if that is renewable. A
// ticket cache that has changed is read again.
func (l *Login) Client(ctx context.Context) (*client.Client, error) {
	return locked(ctx, l, l.refresh)
}

// Ticket is what proves an identity to one service.
type Ticket struct {
	Client *client.Client
	Ticket messages.Ticket
	Key    types.EncryptionKey
}

// Ticket returns a ticket for a principal such as "hive/host" or "hive/host@REALM".
func (l *Login) Ticket(ctx context.Context, service string) (Ticket, error) {
	return locked(ctx, l, func() (Ticket, error) {
		c, err := l.refresh()
		if err != nil {
			return Ticket{}, err
		}
		name, realm, _ := strings.Cut(service, "@")
		var t Ticket
		if realm == "" || realm == c.Credentials.Realm() && l.config.ResolveRealm(name[strings.LastIndexByte(name, '/')+1:]) == "" {
			t.Ticket, t.Key, err = c.GetServiceTicket(name)
		} else {
			t.Ticket, t.Key, err = l.ticketIn(realm, name)
		}
		if err != nil {
			return Ticket{}, explain("get a Kerberos ticket for "+service, err)
		}
		t.Client = c
		return t, nil
	})
}

// ticketIn asks a given realm, where the library would go by the host's domain.
func (l *Login) ticketIn(realm, name string) (tgt messages.Ticket, key types.EncryptionKey, err error) {
	if ticket, key, ok := l.client.GetCachedTicket(name); ok {
		return ticket, key, nil
	} else if err := tgt.Unmarshal(l.tgt.Ticket); err != nil {
		return tgt, key, err
	}
	key = l.tgt.Key
	if own := l.tgt.Client.Realm; realm != own {
		_, reply, err := l.client.TGSREQGenerateAndExchange(grantingService(realm), own, tgt, key, false)
		if err != nil {
			return tgt, key, err
		}
		tgt, key = reply.Ticket, reply.DecryptedEncPart.Key
	}
	_, reply, err := l.client.TGSREQGenerateAndExchange(types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, name), realm, tgt, key, false)
	return reply.Ticket, reply.DecryptedEncPart.Key, err
}

// locked runs work alone. The library takes no context, so the caller may leave first.
func locked[T any](ctx context.Context, l *Login, work func() (T, error)) (none T, _ error) {
	if err := l.lock.Acquire(ctx, 1); err != nil {
		return none, err
	}
	var result T
	done := make(chan error, 1)
	go func() {
		defer l.lock.Release(1)
		done <- guarded("the KDC's reply is malformed", func() (err error) { result, err = work(); return err })
	}()
	select {
	case err := <-done:
		return result, err
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// guarded turns a panic into an error: the library's parsers index past the end of short input.
func guarded(message string, parse func() error) (err error) {
	defer func() {
		if recover() != nil {
			err = errors.New(message)
		}
	}()
	return parse()
}

func (l *Login) refresh() (*client.Client, error) {
	if l.err == nil || l.now().Sub(l.failedAt) >= retryAfter {
		if l.keytab == "" {
			l.err = l.fromCache()
		} else if l.due() {
			l.err = l.fromKeytab()
		}
		l.failedAt = l.now()
	}
	if l.tgt != nil && l.now().Before(l.tgt.EndTime) {
		return l.client, nil // While it lasts, a failure to get the next does no harm.
	}
	return nil, cmp.Or(l.err, errors.New("the Kerberos ticket has expired at once: check this machine's clock"))
}

// due reports whether half of the ticket's life has passed.
func (l *Login) due() bool {
	if l.tgt == nil {
		return true
	}
	start := l.tgt.AuthTime
	if l.tgt.StartTime.After(start) {
		start = l.tgt.StartTime
	}
	return l.now().After(start.Add(l.tgt.EndTime.Sub(start) / 2))
}

// adopt makes a client that holds only this ticket. Unlike one that has logged in
// itself, it starts no goroutine that would have to be stopped.
func (l *Login) adopt(tgt *credentials.Credential) error {
	cache := credentials.CCache{DefaultPrincipal: tgt.Client, Credentials: []*credentials.Credential{tgt}}
	c, err := client.NewFromCCache(&cache, l.config, client.DisablePAFXFAST(true))
	if err != nil {
		return errors.New("the Kerberos ticket is malformed: run kinit again")
	}
	l.tgt, l.client = tgt, c
	return nil
}

func (l *Login) adoptReply(reply messages.KDCRepFields) (err error) {
	part := reply.DecryptedEncPart
	tgt := &credentials.Credential{Key: part.Key, AuthTime: part.AuthTime, StartTime: part.StartTime, EndTime: part.EndTime, RenewTill: part.RenewTill}
	tgt.Client.Realm, tgt.Client.PrincipalName = reply.CRealm, reply.CName
	tgt.Server.Realm, tgt.Server.PrincipalName = reply.CRealm, grantingService(reply.CRealm)
	if tgt.Ticket, err = reply.Ticket.Marshal(); err != nil {
		return explain("keep the Kerberos ticket", err)
	}
	return l.adopt(tgt)
}

func grantingService(realm string) types.PrincipalName {
	return types.PrincipalName{NameType: nametype.KRB_NT_SRV_INST, NameString: []string{"krbtgt", realm}}
}

// ServicePrincipal puts a server's name in place of _HOST, as Hadoop and Hive do. An
// address is looked up, and stands for itself if it has no name.
func ServicePrincipal(ctx context.Context, pattern, host string) string {
	if !strings.Contains(pattern, "/_HOST") {
		return pattern
	}
	if net.ParseIP(host) != nil {
		if names, _ := net.DefaultResolver.LookupAddr(ctx, host); len(names) > 0 {
			host = names[0]
		}
	}
	return strings.Replace(pattern, "/_HOST", "/"+strings.ToLower(strings.TrimSuffix(host, ".")), 1)
}
