package store_test

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/io/store"
)

// The store itself is tested against a cluster, in io/internal/hdfs.
func TestSettingsOfHDFS(t *testing.T) {
	const keytab = "BQIAAABCAAEAC0VYQU1QTEUuQ09N"
	settings := map[string]string{
		"security.kerberos.login.keytab": keytab, "security.keytab": "/etc/lake.keytab", "security.kerberos.krb5-conf.path": "/etc/krb5.conf",
		"hadoop-conf-dir": "gs://lake/conf", "hadoop.dfs.nameservices": "east", "hadoop.fs.defaultFS": "hdfs://east", "hadoop.fs.s3a.endpoint": "x",
	}
	cfg, err := store.NewConfig(settings)
	check(t, err)
	if graph, err := json.Marshal(cfg); err != nil || strings.Contains(string(graph), keytab) || strings.Contains(store.Redact("with "+keytab), keytab) {
		t.Errorf("the keytab is not hidden: %s (%v)", graph, err)
	}
	process, machine := cfg.LocalSettings()
	if !slices.Equal(process, []string{"security.kerberos.login.keytab"}) || !slices.Equal(machine, []string{"security.kerberos.krb5-conf.path", "security.keytab"}) {
		t.Errorf("%q stay in the process, and %q on the machine", process, machine)
	}
	if unused := store.UnusedSettings(settings); !slices.Equal(unused, []string{"hadoop.fs.s3a.endpoint"}) {
		t.Errorf("%q are unused", unused)
	}
}

func TestHadoopsConfigurationMayBeOnAnotherStore(t *testing.T) {
	cfg, root := backends["gcs"](t)
	fixture{t, storetest.Open(t, cfg), root}.write("conf/core-site.xml",
		"<configuration><property><name>fs.defaultFS</name><value>viewfs://all</value></property></configuration>")
	for dir, says := range map[string]string{root + "/conf": "viewfs://all", root + "/typo": "has no core-site.xml", "hdfs:///conf": "is on HDFS"} {
		cfg.Settings = maps.Clone(cfg.Settings)
		cfg.Settings["hadoop-conf-dir"] = dir
		_, err := storetest.Open(t, cfg).List(t.Context(), store.ListRequest{Dir: "hdfs:///wh"})
		wantFailure(t, err, says)
	}
}
