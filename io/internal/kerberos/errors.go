package kerberos

import (
	"fmt"
	"strings"
)

// advice is found by text, since the library flattens the KDC's errors. The first match counts.
var advice = []struct{ sign, says string }{
	{"KDC_ERR_C_PRINCIPAL_UNKNOWN", "the KDC does not know this principal: check " + OptionPrincipal + " and its realm"},
	{"KDC_ERR_S_PRINCIPAL_UNKNOWN", "the KDC does not know this service: check the server's principal in its *-site.xml, and name the host in full"},
	{"KDC_ERR_CLIENT_REVOKED", "the KDC has locked or disabled this principal: ask its administrator"},
	{"KDC_ERR_KEY_EXPIRED", "the principal's password has expired: change it, and export a new keytab"},
	{"KRB_AP_ERR_SKEW", "this machine's clock is too far from the KDC's: set it"},
	{"clock skew", "this machine's clock is too far from the KDC's: set it"},
	{"KRB_AP_ERR_TKT_EXPIRED", "the ticket has expired: run kinit, or set " + OptionKeytab},
	{"KDC_ERR_ETYPE_NOSUPP", "the KDC accepts none of the kinds of encryption offered: export a keytab with AES keys, and check the enctypes in krb5.conf"},
	{"KDC_ERR_PREAUTH_FAILED", staleKey},
	{"KRB_AP_ERR_BAD_INTEGRITY", staleKey},
	{"matching key not found", staleKey},
	{"keytab incorrect", staleKey},
	{"no KDCs defined", "krb5.conf names no KDC for the realm: check the realm, and KRB5_CONFIG"},
	{"any defined KDCs", "krb5.conf names no KDC for the realm: check the realm, and KRB5_CONFIG"},
}

const staleKey = "the key is not the one that the KDC has: export the keytab again"

func explain(action string, err error) error {
	text := err.Error()
	for _, a := range advice {
		if strings.Contains(text, a.sign) {
			return fmt.Errorf("%s: %s", action, a.says)
		}
	}
	if strings.Contains(text, "Networking_Error") {
		if i := strings.LastIndex(text, "KDC: "); i >= 0 {
			text = strings.TrimSuffix(text[i+len("KDC: "):], ")")
		}
		return fmt.Errorf("%s: %w (%s): check the realm's kdc in krb5.conf", action, ErrUnreachable, text)
	}
	return fmt.Errorf("%s: %s", action, text)
}

// flat keeps a cause out of an error's chain. See [ErrUnreachable].
func flat(err error) string { return err.Error() }
