package store

import (
	"cmp"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"maps"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/lakedredge/dredge/io/internal/hadoopconf"
	"github.com/lakedredge/dredge/io/internal/kerberos"
	"github.com/lakedredge/dredge/io/internal/overlay"
)

const (
	redacted = "***"
	// shortestRedacted keeps a password such as "a" from blotting out all text.
	shortestRedacted = 4
	// hiddenPastExpiry allows for clocks that differ, and for an error that quotes a token which has just lapsed.
	hiddenPastExpiry = 15 * time.Minute
)

var (
	// secretName matches the folded names of settings whose values are secret.
	secretName = regexp.MustCompile(`(password|passwd|passphrase|pwd|secret|token|credentials?|jaas\.config|authorization|cookie|` +
		`(secret|access|private|account|api|encryption)\.?key(\.?id)?)$|^azure\.account\.key`)
	// embeddedSecrets match a secret inside other text: a URL, a JDBC or JAAS
	// property, or a JSON key file. The first group is the secret.
	embeddedSecrets = []*regexp.Regexp{
		regexp.MustCompile(`://[^/\s:@]*:([^/\s]+)@`),
		regexp.MustCompile(`(?i)password\s*=\s*"([^"]+)"`),
		regexp.MustCompile(`(?i)(?:[?&;]|\s|^)(?:\w*password|pwd)=([^&;\s"]+)`),
		regexp.MustCompile(`"(?:private_key|client_secret|refresh_token)"\s*:\s*"([^"]+)"`),
	}
)

// vault holds this process's secrets. Only those that have expired ever leave it.
var vault = struct {
	sync.RWMutex
	secrets map[string]string // By the id in a reference.
	ids     map[string]string // By secret.
	hidden  []string          // What Redact replaces, longest first.
	// expires has each of hidden, with the zero time for one that stays.
	expires map[string]time.Time
	// sweepAt is the length of hidden at which the expired are next dropped.
	sweepAt int
}{secrets: map[string]string{}, ids: map[string]string{}, expires: map[string]time.Time{}}

func init() {
	overlay.Hide = func(settings map[string]string, expires time.Time) {
		for key, value := range settings {
			if isSecret(key, value) {
				hideUntil(value, expires)
			}
		}
	}
}

// NewConfig starts a job with the given settings, which may include those of a
// catalog or a client. It passes each value that is or holds a secret through
// [Protect], and checks references without resolving them.
func NewConfig(settings map[string]string) (Config, error) {
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		if _, err := parseReference(settings[key]); err != nil {
			return Config{}, fmt.Errorf("setting %s: %w", key, err)
		}
	}
	cfg := Config{Settings: protectAll(settings), Job: rand.Text()}
	if _, err := foldSettings(cfg.Settings, knownSettings()); err != nil {
		return Config{}, err
	}
	return cfg, nil
}

// MarshalJSON writes references in place of secrets, even for a Config that was
// not made by [NewConfig].
func (c Config) MarshalJSON() ([]byte, error) {
	type plain Config
	c.Settings = protectAll(c.Settings)
	return json.Marshal(plain(c))
}

func protectAll(settings map[string]string) map[string]string {
	protected := maps.Clone(settings)
	for key, value := range settings {
		if isSecret(key, value) {
			protected[key] = Protect(value)
		}
	}
	return protected
}

func isSecret(key, value string) bool {
	name := settingName(key)
	if name == s3EncryptionKey && strings.HasPrefix(value, "arn:") {
		return false // The name of a KMS key.
	}
	return secretName.MatchString(name) || strings.HasSuffix(name, "keytab") && kerberos.IsKeytab(value) ||
		slices.ContainsFunc(embeddedSecrets, func(pattern *regexp.Regexp) bool { return pattern.MatchString(value) })
}

// Protect keeps a secret in this process's memory, and returns a reference that
// is safe to serialise and that [Config.Resolve] turns back. A value that is empty
// or already a reference is returned as it is.
func Protect(secret string) string {
	if ref, err := parseReference(secret); secret == "" || err == nil && ref.kind != literal {
		return secret
	}
	hide(secret)
	vault.Lock()
	defer vault.Unlock()
	id, ok := vault.ids[secret]
	if !ok {
		id = rand.Text()
		vault.ids[secret], vault.secrets[id] = id, secret
	}
	return "${" + string(inVault) + ":" + id + "}"
}

// hide tells Redact about a secret, and the forms in which others may quote it.
func hide(secret string) { hideUntil(secret, time.Time{}) }

// hideUntil is for a token that expires, of which a watch goes through any number.
func hideUntil(secret string, expires time.Time) {
	forms := []string{secret, url.QueryEscape(secret)}
	for _, pattern := range embeddedSecrets {
		for _, match := range pattern.FindAllStringSubmatch(secret, -1) {
			unescaped, _ := url.QueryUnescape(match[1]) // Empty if it is not escaped text.
			forms = append(forms, match[1], unescaped)
		}
	}
	vault.Lock()
	defer vault.Unlock()
	if len(vault.hidden) >= vault.sweepAt {
		dropExpired(time.Now().Add(-hiddenPastExpiry))
	}
	for _, form := range forms {
		if len(form) < shortestRedacted {
			continue
		}
		earlier, known := vault.expires[form]
		if !known {
			at, _ := slices.BinarySearchFunc(vault.hidden, form, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
			vault.hidden = slices.Insert(vault.hidden, at, form)
		}
		if !known || expires.IsZero() || !earlier.IsZero() && earlier.Before(expires) {
			vault.expires[form] = expires
		}
	}
}

// dropExpired needs the vault locked.
func dropExpired(before time.Time) {
	maps.DeleteFunc(vault.expires, func(_ string, at time.Time) bool { return !at.IsZero() && at.Before(before) })
	vault.hidden = slices.DeleteFunc(vault.hidden, func(form string) bool { _, stays := vault.expires[form]; return !stays })
	vault.sweepAt = 2 * len(vault.hidden)
}

// Redact replaces with "***" every secret of four bytes or more that this process
// has protected or resolved, and any password in a URL. Use it on messages, not on
// data: a path that happens to contain a secret is changed too.
func Redact(text string) string {
	vault.RLock()
	for _, secret := range vault.hidden {
		text = strings.ReplaceAll(text, secret, redacted)
	}
	vault.RUnlock()
	for _, pattern := range embeddedSecrets {
		for _, match := range slices.Backward(pattern.FindAllStringSubmatchIndex(text, -1)) {
			text = text[:match[2]] + redacted + text[match[3]:]
		}
	}
	return text
}

// LocalSettings returns the keys that a worker elsewhere may be unable to resolve,
// in order. Those in process hold a secret that never leaves this process, so a
// launcher must refuse them for a cluster. Those in machine name an environment
// variable or a local file, and work only if every worker has it too.
func (c Config) LocalSettings() (process, machine []string) {
	settings := protectAll(c.Settings)
	for _, key := range slices.Sorted(maps.Keys(settings)) {
		ref, _ := parseReference(settings[key]) // A malformed one fails wherever it runs.
		namesFile := ref.kind == literal && namesLocalFile(key, settings[key])
		switch {
		case ref.kind == inVault:
			process = append(process, key)
		case ref.kind == inEnvironment, ref.kind == inFile && TraitsOf(ref.name).OnThisMachine, namesFile:
			machine = append(machine, key)
		}
	}
	return process, machine
}

// namesLocalFile reports whether a setting's plain value is a path on this machine.
func namesLocalFile(key, value string) bool {
	switch wantedAs([]string{gcsKeyFile, gcsFederationFile, kerberos.OptionKeytab, kerberos.OptionOldKeytab, kerberos.OptionConfig, hadoopconf.OptionDir, "dlf.token-path"}, key) {
	case "":
		return false
	case kerberos.OptionConfig:
		return value != "" && !strings.Contains(value, "\n")
	case hadoopconf.OptionDir:
		path, err := Canonical(value)
		return err == nil && IsLocal(path)
	}
	return value != ""
}
