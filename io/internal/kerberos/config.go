package kerberos

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/jcmturner/gokrb5/v8/config"
)

const maxIncludes = 8

// usedDefaults are the keys of [libdefaults] that reach the library. It rejects values
// of others that distributions ship, such as "dns_canonicalize_hostname = fallback".
var usedDefaults = []string{
	"allow_weak_crypto", "clockskew", "default_realm", "default_tgs_enctypes", "default_tkt_enctypes",
	"dns_lookup_kdc", "permitted_enctypes", "ticket_lifetime", "udp_preference_limit",
}

// includedName matches the files of an includedir that count.
var includedName = regexp.MustCompile(`^([\w-]+|[^.].*\.conf)$`)

// profile gathers what a client needs of krb5.conf. The library reads one file, follows
// no include, and keeps only the last section of a name.
type profile struct {
	defaults, domains map[string]string
	kdcs              map[string][]string // By realm.
}

// loadConfig also returns the name of the default ticket cache.
func loadConfig(option string) (_ *config.Config, cacheName string, err error) {
	p := profile{map[string]string{}, map[string]string{}, map[string][]string{}}
	where := cmp.Or(option, os.Getenv("KRB5_CONFIG"), "/etc/krb5.conf")
	if strings.Contains(option, "\n") {
		where, err = OptionConfig, p.parse(option, 0)
	} else {
		err = p.readAny(filepath.SplitList(where))
	}
	if err != nil {
		return nil, "", fmt.Errorf("read Kerberos's configuration: %s: give the path of krb5.conf in KRB5_CONFIG or %s", flat(err), OptionConfig)
	}
	text := "[libdefaults]\ndns_lookup_kdc = true\n" // As in MIT's Kerberos and in Java.
	for _, key := range usedDefaults {
		value := p.defaults[key]
		if strings.HasSuffix(key, "_enctypes") {
			value = enctypes(cmp.Or(value, p.defaults["permitted_enctypes"], "DEFAULT"))
		}
		if value != "" {
			text += key + " = " + value + "\n"
		}
	}
	conf, err := config.NewFromString(text)
	if err != nil {
		return nil, "", fmt.Errorf("read Kerberos's configuration in %s: %s", where, flat(err))
	}
	conf.DomainRealm = p.domains
	for realm, kdcs := range p.kdcs {
		conf.Realms = append(conf.Realms, config.Realm{Realm: realm, KDC: kdcs})
	}
	return conf, p.defaults["default_ccache_name"], nil
}

// enctypes spells out the names that stand for several kinds of encryption.
func enctypes(list string) string {
	aes := []string{"aes256-cts-hmac-sha1-96", "aes128-cts-hmac-sha1-96", "aes256-cts-hmac-sha384-192", "aes128-cts-hmac-sha256-128"}
	families := map[string][]string{"aes": aes, "rc4": {"arcfour-hmac"}, "des3": {"des3-cbc-sha1-kd"}, "default": slices.Concat(aes, []string{"arcfour-hmac"})}
	var kinds []string
	for _, word := range strings.Fields(strings.ToLower(strings.ReplaceAll(list, ",", " "))) {
		name := strings.TrimLeft(word, "+-")
		named, ok := families[name]
		if !ok {
			named = []string{name}
		}
		kinds = slices.DeleteFunc(kinds, func(kind string) bool { return slices.Contains(named, kind) })
		if word[0] != '-' {
			kinds = append(kinds, named...)
		}
	}
	return strings.Join(kinds, " ")
}

// readAny reads those of the files that exist, and needs one.
func (p profile) readAny(paths []string) (err error) {
	found := false
	for _, path := range paths {
		if _, err = os.Stat(path); errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err = p.read(path, 0); err != nil {
			return err
		}
		found = true
	}
	if found {
		return nil
	}
	return err
}

func (p profile) read(path string, depth int) error {
	if depth > maxIncludes {
		return fmt.Errorf("%s is included more than %d files deep", path, maxIncludes)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	return p.parse(string(data), depth)
}

// readFolder passes over an absent folder: a krb5.conf copied into a container often names one.
func (p profile) readFolder(dir string, depth int) error {
	entries, err := os.ReadDir(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	for _, entry := range entries {
		if err == nil && !entry.IsDir() && includedName.MatchString(entry.Name()) {
			err = p.read(filepath.Join(dir, entry.Name()), depth)
		}
	}
	return err
}

func (p profile) parse(text string, depth int) (err error) {
	var section string
	var blocks []string // The names of the open braces.
	for line := range strings.Lines(strings.ReplaceAll(strings.TrimPrefix(text, "\ufeff"), "\r", "\n")) {
		if i := strings.IndexAny(line, "#;"); i >= 0 {
			line = line[:i]
		}
		line = strings.TrimSpace(line)
		key, value, isPair := strings.Cut(line, "=")
		key, value = strings.TrimSpace(key), strings.Trim(value, " \t\"")
		switch words := strings.Fields(line); {
		case line == "":
		case line[0] == '[':
			section, blocks = strings.ToLower(strings.Trim(line, "[]* \t")), nil
		case line[0] == '}':
			blocks = blocks[:max(len(blocks)-1, 0)]
		case !isPair && words[0] == "include":
			err = p.read(strings.TrimSpace(line[len("include"):]), depth+1)
		case !isPair && words[0] == "includedir":
			err = p.readFolder(strings.TrimSpace(line[len("includedir"):]), depth+1)
		case isPair && (value == "{" || value == "" && section == "realms" && len(blocks) == 0): // The brace may be on the next line.
			blocks = append(blocks, key)
		case isPair:
			p.set(section, blocks, strings.ToLower(key), value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// set keeps the first value of a key, as MIT's Kerberos does.
func (p profile) set(section string, blocks []string, key, value string) {
	switch {
	case section == "libdefaults" && len(blocks) == 0:
		p.defaults[key] = cmp.Or(p.defaults[key], value)
	case section == "domain_realm":
		p.domains[key] = cmp.Or(p.domains[key], value)
	case section == "realms" && len(blocks) == 1 && key == "kdc":
		value = strings.TrimPrefix(strings.TrimPrefix(value, "tcp/"), "udp/")
		if !strings.Contains(value[strings.LastIndexByte(value, ']')+1:], ":") {
			value += ":88"
		}
		p.kdcs[blocks[0]] = append(p.kdcs[blocks[0]], value)
	}
}
