package hdfs

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lakedredge/dredge/io/internal/hadoopconf"
	"github.com/lakedredge/dredge/io/internal/kerberos"
)

// settings are what Hadoop's configuration says of a client.
type settings struct {
	kerberos      bool
	allowsSimple  bool // Under kerberos, whether a cluster without it may be used.
	rpcProtection kerberos.Protection
	// dataProtection is the least that data nodes must offer, or nothing for no SASL.
	dataProtection string
	byHostName     bool
	umask          uint64
	// Zero leaves these two to the name node.
	replication, blockBytes uint64
}

// protections are in the order of their strength.
var protections = []string{"authentication", "integrity", "privacy"}

func settingsOf(conf *hadoopconf.Conf) (s settings, err error) {
	const authentication = "hadoop.security.authentication"
	switch method := strings.ToLower(conf.Get(authentication)); method {
	case "", "simple", "kerberos":
		s.kerberos = method == "kerberos"
	default:
		return s, fmt.Errorf("%s is %q: only simple and kerberos are supported", authentication, method)
	}
	s.allowsSimple = conf.Bool("ipc.client.fallback-to-simple-auth-allowed")
	s.byHostName = conf.Bool("dfs.client.use.datanode.hostname")
	rpc, rpcErr := weakest(conf, "hadoop.rpc.protection")
	s.rpcProtection = kerberos.Authentication << max(slices.Index(protections, rpc), 0)
	var errs [4]error
	s.dataProtection, errs[0] = weakest(conf, "dfs.data.transfer.protection")
	s.replication, errs[1] = number(conf, "dfs.replication")
	s.blockBytes, errs[2] = number(conf, "dfs.blocksize")
	s.umask, errs[3] = umask(conf)
	return s, cmp.Or(rpcErr, cmp.Or(errs[:]...))
}

// weakest returns the least of the protections that a property allows.
func weakest(conf *hadoopconf.Conf, name string) (least string, _ error) {
	for _, word := range conf.List(name) {
		if word = strings.ToLower(word); !slices.Contains(protections, word) {
			return "", fmt.Errorf("%s is %q: write authentication, integrity or privacy", name, conf.Get(name))
		} else if least == "" || slices.Index(protections, word) < slices.Index(protections, least) {
			least = word
		}
	}
	return least, nil
}

// number allows Hadoop's binary suffixes, as in 128m.
func number(conf *hadoopconf.Conf, name string) (uint64, error) {
	text, shift := strings.ToLower(cmp.Or(conf.Get(name), "0")), 0
	if i := strings.IndexByte("kmg", text[len(text)-1]); i >= 0 {
		text, shift = text[:len(text)-1], 10*(i+1)
	}
	n, err := strconv.ParseUint(text, 10, 62-shift)
	if err != nil {
		return 0, fmt.Errorf("%s is %q: write a whole number", name, conf.Get(name))
	}
	return n << shift, nil
}

// umask reads 022, or what stays allowed, as in u=rwx,g=rx,o=.
func umask(conf *hadoopconf.Conf) (uint64, error) {
	const name = "fs.permissions.umask-mode"
	text := cmp.Or(conf.Get(name), "022")
	if mask, err := strconv.ParseUint(text, 8, 9); err == nil {
		return mask, nil
	}
	mask := uint64(0o777)
	for _, clause := range conf.List(name) {
		who, allowed, ok := strings.Cut(clause, "=")
		if !ok || strings.Trim(who, "ugoa") != "" || strings.Trim(allowed, "rwx") != "" {
			return 0, fmt.Errorf("%s is %q: write it in octal, such as 022", name, text)
		}
		for bit := range 9 {
			if (who == "" || strings.ContainsAny(who, "a"+"ogu"[bit/3:bit/3+1])) && strings.IndexByte(allowed, "xwr"[bit%3]) >= 0 {
				mask &^= 1 << bit
			}
		}
	}
	return mask, nil
}
