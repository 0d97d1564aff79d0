package store_test

import (
	"strings"
	"testing"

	"github.com/lakedredge/dredge/io/store"
)

func TestCanonical(t *testing.T) {
	here := tempRoot(t)
	t.Chdir(here)
	for want, spellings := range map[string][]string{
		"/wh/t":               {"/wh/t", "//wh//t/", "/wh/x/../t", "file:/wh/t", "FILE:///wh/t/", "file://localhost/wh/t"},
		"/":                   {"/", "file:///"},
		"/dt=1%3A2/a b#c?d":   {"file:///dt=1%3A2/a b#c?d"},
		here + "/wh":          {"wh", "./wh/", "file:wh"},
		here + "/log-12:30":   {"log-12:30"},
		"gs://bucket":         {"gs://bucket", "GS://bucket//"},
		"gs://bucket/a%2Fb/c": {"gs://bucket//a%2Fb/./c/"},
		"s3://bucket/Wh":      {"s3://bucket/Wh", "s3a://bucket/Wh/", "S3A://bucket//Wh"},
		"oss://bucket/wh":     {"oss://bucket/wh"},
		"lean://nn:8020/a@b":  {"lean://nn:8020/a@b", "LEAN://nn:8020//a@b/", "slim://nn:8020/./a@b"},
		"lean://[::1]:8020":   {"lean://[::1]:8020/"},
		"lean://box@host/a":   {"lean://box@host/a"},
		"lean:///wh":          {"lean:///wh", "lean:/wh/"},
	} {
		for _, uri := range spellings {
			if got, err := store.Canonical(uri); err != nil || got != want {
				t.Errorf("Canonical(%q) = %q, %v; want %q", uri, got, err, want)
			}
		}
	}
	for uri, want := range map[string]string{
		"":                        "empty",
		"a\x00b":                  "NUL",
		"abfs://nn:8020/wh":       `"abfs"`,
		"ftp://host/wh":           "lean:, oss:, s3:, s3a: or slim: URI",
		"lean://nn:port/wh":       "no valid host",
		"lean:wh":                 "no valid host",
		"lean://id:hun/ter@nn/wh": "credentials",
		"s3://bucket:9000/wh":     "no valid bucket",
		"viewfs:/wh":              `"viewfs"`,
		"file://tmp/wh":           "file:///tmp/wh",
		"file://":                 "no path",
		"gs:/bucket/wh":           "no valid bucket",
		"s3:///wh":                "no valid bucket",
		"s3://bucket/a/../b":      `".."`,
		"s3a://id:hun/ter@b/wh":   "credentials",
	} {
		_, err := store.Canonical(uri)
		if wantFailure(t, err, want); strings.Contains(err.Error(), "hun/ter") {
			t.Errorf("error %q shows the password", err)
		}
	}
}

func TestSplitAndJoin(t *testing.T) {
	for path, want := range map[string][2]string{
		"/":          {"/", ""},
		"/a":         {"/", "a"},
		"/a/b":       {"/a", "b"},
		"gs://b":     {"gs://b", ""},
		"gs://b/k":   {"gs://b", "k"},
		"s3://b/a//": {"s3://b/a/", ""},
	} {
		if dir, name := store.Split(path); [2]string{dir, name} != want {
			t.Errorf("Split(%q) = %q, %q; want %q", path, dir, name, want)
		}
	}
	if got := store.Join("gs://b", "", "a//b", "..", "c"); got != "gs://b/a//b/../c" {
		t.Errorf("Join gave %q", got)
	}
}

func TestWithin(t *testing.T) {
	for _, root := range []string{"/wh/t", "gs://b/t", "s3://b"} {
		for rest, want := range map[string]bool{
			"": true, "/a": true, "/a/..b": true,
			"2": false, "2/a": false, "/": false, "/..": false, "/a/../../u": false, "//a": false, "/./a": false, "/a/": false,
		} {
			if store.Within(root, root+rest) != want {
				t.Errorf("Within(%q, %q) is not %t", root, root+rest, want)
			}
		}
	}
	if !store.Within("/", "/a") || store.Within("/", "gs://b/a") || store.Within("", "/a") {
		t.Error("Within is wrong at the root of the disk")
	}
}

func FuzzCanonical(f *testing.F) {
	for _, seed := range []string{"a/../b", "file://localhost//a/", "s3a://b//k/.", "gs://b", "x:y", "a/b://c", "lean://nn:1/a", "lean:/a", "lean://"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, uri string) {
		path, err := store.Canonical(uri)
		if err != nil {
			return
		}
		again, err := store.Canonical(path)
		dir, name := store.Split(path)
		if err != nil || again != path || store.Join(dir, name) != path || !store.Within(dir, path) {
			t.Errorf("%q became %q, then %q (%v), and splits into %q and %q", uri, path, again, err, dir, name)
		}
	})
}
