package hive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakedredge/dredge/io/internal/hadoopconf"
	"github.com/lakedredge/dredge/io/internal/kerberos"
	"github.com/lakedredge/dredge/io/store"
	"github.com/lakedredge/dredge/model/paimon"
)

// Kind is the value of the setting metastore.
const Kind = "hive"

// Paimon's catalog options.
const (
	uriKey      = "uri"
	confDirKey  = "hive-conf-dir"
	locationKey = "location-in-properties"
	lockWaitKey = "lock-acquire-timeout"
	maxSleepKey = "lock-check-max-sleep"
	classKey    = "metastore.client.class"
)

// Hive's properties, which Paimon also takes as catalog options.
const (
	urisProperty       = "hive.metastore.uris"
	saslProperty       = "hive.metastore.sasl.enabled"
	principalProperty  = "hive.metastore.kerberos.principal"
	timeoutProperty    = "hive.metastore.client.socket.timeout"
	txnTimeoutProperty = "hive.txn.timeout"
	protectionProperty = "hadoop.rpc.protection"
)

const (
	// OptionalLockKey is true in the settings of a guard whose operator has said that
	// commits are safe without the lock. It is then taken only if it can be had.
	OptionalLockKey = "dredge.lock-optional"
	// NoFallbackKey is true once a job has had its tables from the metastore. An
	// outage must not then swap them for the warehouse's folders.
	NoFallbackKey = "dredge.no-fallback"
)

const (
	confDirVariable = "HIVE_CONF_DIR"
	siteFile        = "hive-site.xml"
	maxSiteBytes    = 8 << 20
	defaultPort     = "9083"
)

// newerNames are those that Hive 3 gave to properties.
var newerNames = map[string]string{
	urisProperty: "metastore.thrift.uris", saslProperty: "metastore.sasl.enabled", principalProperty: "metastore.kerberos.principal",
	timeoutProperty: "metastore.client.socket.timeout", txnTimeoutProperty: "metastore.txn.timeout",
	"hive.metastore.use.SSL": "metastore.use.SSL", "hive.metastore.thrift.framed.transport.enabled": "metastore.thrift.framed.transport.enabled",
	"hive.metastore.thrift.compact.protocol.enabled": "metastore.thrift.compact.protocol.enabled",
	"hive.metastore.client.transport.mode":           "metastore.client.transport.mode",
}

// onlyValues has the one value that we support of each of these.
var onlyValues = map[string]string{
	"hive.metastore.use.SSL": "false", "hive.metastore.thrift.framed.transport.enabled": "false",
	"hive.metastore.thrift.compact.protocol.enabled": "false", "hive.metastore.client.transport.mode": "binary",
	"metastore.catalog.default": "hive", classKey: "org.apache.hadoop.hive.metastore.HiveMetaStoreClient",
}

// properties are all that are read, from the settings or else from the site file.
var properties = slices.Concat(slices.Sorted(maps.Keys(onlyValues)), []string{
	urisProperty, saslProperty, principalProperty, timeoutProperty, txnTimeoutProperty, protectionProperty, locationKey, lockWaitKey, maxSleepKey,
})

// spellings returns the settings that give a property, with the one that wins first.
func spellings(property string) []string {
	keys := []string{cmp.Or(newerNames[property], property), property, hadoopconf.OptionPrefix + property}
	if property == urisProperty {
		return append([]string{uriKey}, keys...)
	}
	return keys
}

// Uses reports whether this package reads a catalog option.
func Uses(key string) bool {
	return key == confDirKey || slices.Contains(kerberos.Options, key) ||
		slices.ContainsFunc(properties, func(property string) bool { return slices.Contains(spellings(property), key) })
}

// ErrUnnamed means that the settings do not say where a metastore is.
var ErrUnnamed = errors.New("no Hive metastore is named; set uri=thrift://host:9083 or hive-conf-dir")

// Named reports whether the settings, or the environment, may lead to a metastore.
func Named(settings map[string]string) bool {
	return confDir(settings) != "" || slices.ContainsFunc(spellings(urisProperty), func(key string) bool { return settings[key] != "" })
}

// confDir heeds the variable unless the setting is there, even empty.
func confDir(settings map[string]string) string {
	if dir, given := settings[confDirKey]; given {
		return strings.TrimSpace(dir)
	}
	return strings.TrimSpace(os.Getenv(confDirVariable))
}

// ForWorkers returns settings that hold what they need of a site file on this machine,
// which a cluster's workers lack. If that cannot be read, [Open] will say so.
func ForWorkers(settings map[string]string) map[string]string {
	filled := maps.Clone(settings)
	dir, err := store.Canonical(confDir(settings))
	if err != nil || !store.IsLocal(dir) {
		return filled
	}
	var site hadoopconf.Conf
	if found, _ := site.AddFolder(dir, nil, siteFile); !found {
		return filled
	}
	fillFrom(&site, filled)
	for key, value := range filled {
		if settings[key] == "" && strings.HasPrefix(value, "${") { // It would pass for one of our references.
			return maps.Clone(settings)
		}
	}
	filled[confDirKey] = ""
	return filled
}

// fillFrom adds the properties that no setting gives.
func fillFrom(site *hadoopconf.Conf, settings map[string]string) {
	for _, property := range properties {
		value := cmp.Or(site.Get(newerNames[property]), site.Get(property))
		if value != "" && !slices.ContainsFunc(spellings(property), func(key string) bool { return settings[key] != "" }) {
			settings[property] = value
		}
	}
}

// resolve returns our settings, with references looked up and the site file's added.
func resolve(ctx context.Context, given map[string]string, st store.Store) (settings map[string]string, err error) {
	settings = map[string]string{}
	for key, value := range given {
		if !Uses(key) {
			continue
		} else if settings[key], err = (store.Config{Settings: given}).Resolve(ctx, value); err != nil {
			return nil, fmt.Errorf("setting %s: %w", key, err)
		}
	}
	dir := confDir(settings)
	if dir == "" {
		return settings, nil
	}
	var site hadoopconf.Conf
	found, err := site.AddFolder(dir, func(uri string) ([]byte, error) {
		path, err := store.Canonical(uri)
		if err != nil {
			return nil, err
		} else if store.IsLocal(path) {
			return os.ReadFile(path)
		}
		data, err := st.ReadFile(ctx, path, maxSiteBytes)
		if errors.Is(err, store.ErrNotFound) {
			err = os.ErrNotExist
		}
		return data, err
	}, siteFile)
	if err == nil && !found && settings[confDirKey] != "" {
		err = fmt.Errorf("%s is %q, which has no %s; name the folder that holds it", confDirKey, dir, siteFile)
	}
	fillFrom(&site, settings)
	return settings, err
}

type options struct {
	// addresses are host:port, in the order given.
	addresses []string
	// principal is the server's, and is empty without Kerberos.
	principal   string
	protections []string
	// callTimeout bounds one request. txnTimeout is zero unless it is set.
	callTimeout, txnTimeout time.Duration
	lockWait, maxSleep      time.Duration
	// locationInProperties is in lower case, and is empty unless it is set.
	locationInProperties string
}

func readOptions(settings map[string]string) (o options, err error) {
	p := paimon.Options{}
	for _, property := range properties {
		for _, key := range slices.Backward(spellings(property)) {
			if value := strings.TrimSpace(settings[key]); value != "" {
				p[property] = value
			}
		}
	}
	if o.addresses, err = parseURIs(p[urisProperty]); err != nil {
		return o, err
	}
	for _, property := range slices.Sorted(maps.Keys(onlyValues)) {
		if value := p[property]; value != "" && !strings.EqualFold(value, onlyValues[property]) {
			return o, fmt.Errorf("%s=%s is not supported: dredge speaks binary Thrift to Hive's default catalog, plainly or with Kerberos", property, value)
		}
	}
	if strings.EqualFold(p[saslProperty], "true") {
		if o.principal = p[principalProperty]; o.principal == "" {
			return o, fmt.Errorf("%s is true, so set %s, as in hive/_HOST@EXAMPLE.COM", saslProperty, principalProperty)
		}
	}
	o.protections = strings.Fields(strings.ToLower(strings.ReplaceAll(p[protectionProperty], ",", " ")))
	o.locationInProperties = strings.ToLower(p[locationKey])
	var errs [4]error
	o.lockWait, errs[0] = p.Duration(lockWaitKey, 8*time.Minute)
	o.maxSleep, errs[1] = p.Duration(maxSleepKey, 8*time.Second)
	o.callTimeout, errs[2] = parseTime(timeoutProperty, p[timeoutProperty])
	o.txnTimeout, errs[3] = parseTime(txnTimeoutProperty, p[txnTimeoutProperty])
	o.callTimeout, o.maxSleep = cmp.Or(o.callTimeout, 2*time.Minute), max(o.maxSleep, time.Millisecond)
	return o, cmp.Or(errs[:]...)
}

func parseURIs(uris string) (addresses []string, _ error) {
	for _, uri := range strings.Fields(strings.ReplaceAll(uris, ",", " ")) {
		parsed, err := url.Parse(uri)
		if err != nil || !strings.EqualFold(parsed.Scheme, "thrift") || parsed.Hostname() == "" {
			return nil, fmt.Errorf("%q is not the URI of a Hive metastore; write thrift://host:9083", store.Redact(uri))
		}
		addresses = append(addresses, net.JoinHostPort(parsed.Hostname(), cmp.Or(parsed.Port(), defaultPort)))
	}
	if len(addresses) == 0 {
		return nil, ErrUnnamed
	}
	return addresses, nil
}

var (
	hiveTime  = regexp.MustCompile(`^(\d{1,9})\s*([a-z]*)$`)
	hiveUnits = []struct {
		short, long string
		length      time.Duration
	}{
		{"", "sec", time.Second}, {"s", "sec", time.Second}, {"l", "sec", time.Second}, {"ms", "msec", time.Millisecond}, {"ms", "milli", time.Millisecond},
		{"m", "min", time.Minute}, {"h", "hour", time.Hour}, {"d", "day", 24 * time.Hour},
	}
)

// parseTime reads a time as Hive writes it, where a bare number is seconds. None is zero.
func parseTime(property, text string) (time.Duration, error) {
	const longest = 1000 * time.Hour
	if text == "" {
		return 0, nil
	}
	if match := hiveTime.FindStringSubmatch(strings.ToLower(strings.TrimSpace(text))); match != nil {
		count, _ := strconv.ParseInt(match[1], 10, 64) // It has at most nine digits.
		for _, unit := range hiveUnits {
			if match[2] == unit.short || strings.HasPrefix(match[2], unit.long) {
				return min(time.Duration(count), longest/unit.length) * unit.length, nil
			}
		}
	}
	return 0, fmt.Errorf("%s=%q is not a time such as 300s", property, text)
}
