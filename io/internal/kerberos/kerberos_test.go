package kerberos

import (
	"bytes"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/types"

	_ "github.com/lakedredge/dredge/internal/testkit/testenv"
)

// Logins to a real server are tested in the package hdfs.

const noKDC = "[libdefaults]\ndefault_realm = EXAMPLE.COM\ndns_lookup_kdc = false\n"

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func write(t *testing.T, path, text string) string {
	t.Helper()
	check(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o600)))
	return path
}

func TestConfigurationAsDistributionsShipIt(t *testing.T) {
	dir := t.TempDir()
	write(t, dir+"/conf.d/crypto-policies", "[libdefaults]\npermitted_enctypes = aes256-cts-hmac-sha384-192, aes -aes128-cts-hmac-sha256-128 camellia256-cts-cmac\n")
	write(t, dir+"/conf.d/realm.conf", "[realms]\nLAKE.EXAMPLE =\n{\n kdc = [::1]\n}\n")
	write(t, dir+"/conf.d/realm.conf.rpmsave", "[libdefaults]\ndefault_realm = OLD\n")
	main := strings.ReplaceAll(`# To opt out, remove the next line.
includedir `+dir+`/conf.d/
includedir `+dir+`/absent/
[logging]
  default = FILE:/var/log/krb5libs.log
[libdefaults]
  dns_canonicalize_hostname = fallback
  qualify_shortname = ""
  default_realm = LAKE.EXAMPLE
  default_ccache_name = KEYRING:persistent:%{uid}
  ticket_lifetime = 10h
[realms]
  LAKE.EXAMPLE = {
    auth_to_local_names = {
      kdc = nobody
    }
    kdc = kdc1.lake.example
    kdc = tcp/kdc2.lake.example:750 ; the spare
  }
[domain_realm]
  .Lake.Example = LAKE.EXAMPLE
`, "\n", "\r\n")
	t.Setenv("KRB5_CONFIG", dir+"/absent.conf"+string(filepath.ListSeparator)+write(t, dir+"/krb5.conf", main))
	conf, cache, err := loadConfig("")
	check(t, err)
	defaults := conf.LibDefaults
	if defaults.DefaultRealm != "LAKE.EXAMPLE" || defaults.TicketLifetime != 10*time.Hour || cache != "KEYRING:persistent:%{uid}" || conf.ResolveRealm("nn.lake.example") != "LAKE.EXAMPLE" {
		t.Errorf("got %+v, and the cache %q", conf, cache)
	}
	if want := []int32{etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96, etypeID.AES256_CTS_HMAC_SHA384_192}; !slices.Equal(defaults.DefaultTktEnctypeIDs, want) {
		t.Errorf("the kinds of encryption are %v, want %v", defaults.DefaultTktEnctypeIDs, want)
	}
	if want := []string{"[::1]:88", "kdc1.lake.example:88", "kdc2.lake.example:750"}; len(conf.Realms) != 1 || !slices.Equal(conf.Realms[0].KDC, want) {
		t.Errorf("the realms are %+v, want the KDCs %q", conf.Realms, want)
	}
}

func newKeytab(t *testing.T) string {
	keys := keytab.New()
	check(t, keys.AddEntry("lake", "EXAMPLE.COM", "a password", time.Unix(1e9, 0), '\n', etypeID.AES128_CTS_HMAC_SHA1_96))
	data, err := keys.Marshal()
	check(t, err)
	return string(data)
}

func TestKeytabsInEachForm(t *testing.T) {
	keys := newKeytab(t)
	encoded := base64.StdEncoding.EncodeToString([]byte(keys))
	cut, endsInNewline := strings.CutSuffix(keys, "\n") // Its key's version is 10.
	if !endsInNewline || !IsKeytab(keys) || !IsKeytab(encoded) || IsKeytab("/etc/lake.keytab") {
		t.Fatalf("the keytab %q is not as this test needs", encoded)
	}
	for _, value := range []string{keys, cut, encoded, encoded[:20] + "\n" + encoded[20:], write(t, t.TempDir()+"/keytab", keys)} {
		if got, err := readKeytab(value); err != nil || got.Entries[0].KVNO != 10 {
			t.Errorf("%q gave %v", value, err)
		}
	}
}

func TestErrorsSayWhatToDoAndHoldNoKey(t *testing.T) {
	keys, dir := newKeytab(t), t.TempDir()
	for _, c := range []struct {
		cache, says string
		options     []string
	}{
		{"", "set both", []string{OptionPrincipal, "lake"}},
		{"", "there is no keytab", []string{OptionTicketCache, "FALSE"}},
		{"", "write true or false", []string{OptionTicketCache, "maybe"}},
		{"", "read the keytab", []string{OptionKeytab, dir + "/absent"}},
		{"", "is cut short", []string{OptionKeytab, keys[:len(keys)-9]}},
		{"", "neither a path nor a keytab", []string{OptionKeytab, keys[1:]}},
		{"", "has keys for lake@EXAMPLE.COM", []string{OptionOldKeytab, keys, OptionOldPrincipal, "lake@OTHER"}},
		{"", "names no KDC", []string{OptionKeytab, keys}},
		{"FILE:" + dir + "/absent", "run kinit", nil},
		{write(t, dir+"/empty", ""), "holds no ticket-granting ticket", nil},
		{write(t, dir+"/cut", "\x05\x04\x00\x00\x00\x00"), "holds no ticket-granting ticket", nil},
		{"DIR:" + filepath.Dir(write(t, dir+"/caches/primary", "tktA\n")), "caches/tktA", nil},
		{"KCM:", "KRB5CCNAME=FILE:", nil},
	} {
		t.Setenv("KRB5CCNAME", c.cache)
		options := map[string]string{OptionConfig: noKDC}
		for pair := range slices.Chunk(c.options, 2) {
			options[pair[0]] = pair[1]
		}
		login, err := New(options)
		if err == nil {
			_, err = login.Client(t.Context())
		}
		if err == nil || !strings.Contains(err.Error(), c.says) || strings.ContainsAny(err.Error(), "\n\x00") || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("got %q, want %q", err, c.says)
		}
	}
}

// A real server never sends these.
func TestForgedMessagesAreRefused(t *testing.T) {
	key := types.EncryptionKey{KeyType: etypeID.AES128_CTS_HMAC_SHA1_96, KeyValue: bytes.Repeat([]byte{7}, 16)}
	cipher, err := crypto.GetEtype(key.KeyType)
	check(t, err)
	text := []byte("a reply")
	fromServer := func(p Protection, number uint64) []byte {
		header := binary.BigEndian.AppendUint64([]byte{5, 4, fromAcceptor, 0xff, 0, 0, 0, 0}, number)
		if p == Privacy {
			header[2] |= sealed
			_, encrypted, err := cipher.EncryptMessage(key.KeyValue, slices.Concat(text, header), keyusage.GSSAPI_ACCEPTOR_SEAL)
			check(t, err)
			return append(header, encrypted...)
		}
		sum, err := cipher.GetChecksumHash(key.KeyValue, slices.Concat(text, header), keyusage.GSSAPI_ACCEPTOR_SEAL)
		check(t, err)
		header[5] = byte(len(sum))
		return slices.Concat(header, text, sum)
	}
	for _, p := range []Protection{Integrity, Privacy} {
		unwrap := func(token []byte) ([]byte, error) {
			return (&GSSAPI{chosen: p, key: key, cipher: cipher, expects: 5}).Unwrap(token)
		}
		good := fromServer(p, 5)
		if got, err := unwrap(good); err != nil || !bytes.Equal(got, text) {
			t.Fatalf("a good message gave %q, %v", got, err)
		}
		forged := [][]byte{fromServer(p, 4)}
		if p == Privacy {
			forged = append(forged, fromServer(Integrity, 5))
		}
		for i := range good {
			changed := bytes.Clone(good)
			changed[i] ^= 1
			forged = append(forged, changed, good[:i])
		}
		for _, token := range forged {
			if got, err := unwrap(token); err == nil {
				t.Errorf("under protection %d, %x gave %q", p, token, got)
			}
		}
	}
}
