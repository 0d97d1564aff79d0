package hadoopconf

import (
	"errors"
	"io/fs"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	_ "github.com/lakedredge/dredge/internal/testkit/testenv"
)

type files map[string]string

func (f files) read(path string) ([]byte, error) {
	if text, ok := f[path]; ok {
		return []byte(text), nil
	}
	return nil, fs.ErrNotExist
}

func site(inner ...string) string {
	return `<configuration xmlns:xi="http://www.w3.org/2001/XInclude">` + strings.Join(inner, "\n") + "</configuration>"
}

func property(name, value string) string {
	return "<property><name>" + name + "</name><value>" + value + "</value></property>"
}

func TestFilesAsPeopleKeepThem(t *testing.T) {
	t.Setenv("CLUSTER", "east")
	t.Setenv("EMPTY", "")
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(`<?xml version="1.0" encoding="UTF-16"?>` + site(property("a", "east")))
	for name, text := range map[string]string{
		"space around":     site(property("\n  a\r\n", "\r\n\teast  ")),
		"a mark and a PI":  "\ufeff<?xml version=\"1.0\"?>\n<?xml-stylesheet href=\"configuration.xsl\"?><!-- licence -->" + site(property("a", "east")),
		"UTF-16":           utf16,
		"Latin-1":          `<?xml version="1.0" encoding="ISO-8859-1"?>` + site("<!-- M\xfcller -->", property("a", "east")),
		"attributes":       site(`<property name="a" value="east"/>`),
		"CDATA":            site(property("a", "<![CDATA[east]]>")),
		"the later wins":   site(property("a", "west"), property("a", "east"), property("a", "")),
		"final":            site("<property><name>a</name><value>east</value><final>true</final></property>", property("a", "west")),
		"commented out":    site(property("a", "east"), "<!--", property("a", "west"), "-->"),
		"references":       site(property("a", "${b.${c}}st"), property("b.x", "ea"), property("c", "x")),
		"the environment":  site(property("a", "${env.CLUSTER}")),
		"its defaults":     site(property("a", "${env.EMPTY:-ea}${env.EMPTY-no}${env.NOT_SET_ANYWHERE-st}")),
		"an include":       site(`<xi:include href="more/a.xml"/>`),
		"its fallback":     site(`<xi:include href="absent.xml"><xi:fallback>`, property("a", "east"), `</xi:fallback></xi:include>`),
		"a nested element": site("<configuration>", property("a", "east"), "</configuration>"),
	} {
		all := files{"/c/core-site.xml": text, "/c/more/a.xml": site(`<xi:include href="b.xml"/>`), "/c/more/b.xml": property("a", "east")}
		if c, err := Load(map[string]string{OptionDir: "/c/"}, all.read); err != nil {
			t.Errorf("%s: %v", name, err)
		} else if c.Get("a") != "east" {
			t.Errorf("%s: got %q", name, c.Get("a"))
		}
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	for text, says := range map[string]string{
		"":                                  "core-site.xml has no <configuration>",
		"<configuration>\n<property>":       "line 2",
		site(property("a", "b&c")):          "core-site.xml: XML syntax error",
		"<html/>":                           "starts with <html>",
		site(`<xi:include href="no.xml"/>`): "includes a file that cannot be read",
		site(`<xi:include href="core-site.xml"/>`):        "include each other",
		site(`<xi:include href="http://host/site.xml"/>`): "must name a file",
	} {
		_, err := Load(map[string]string{OptionDir: "/c"}, files{"/c/core-site.xml": text}.read)
		if err == nil || !strings.Contains(err.Error(), says) || errors.Is(err, fs.ErrNotExist) {
			t.Errorf("%q gave %v, want %q", text, err, says)
		}
	}
	if _, err := Load(map[string]string{OptionDir: "/typo"}, files{}.read); err == nil || !strings.Contains(err.Error(), `hadoop-conf-dir is "/typo"`) {
		t.Errorf("an empty folder gave %v", err)
	}
}

func TestSourcesAreInPaimonsOrder(t *testing.T) {
	t.Setenv("HADOOP_HOME", "/home")
	t.Setenv("HADOOP_CONF_DIR", "/env")
	all := files{
		"/home/etc/hadoop/core-site.xml": site(property("a", "home"), property("b", "home"), property("c", "home"), property("d", "home")),
		"/env/hdfs-site.xml":             site(property("b", "env"), property("c", "env"), property("d", "env")),
		"/dir/core-site.xml":             site(property("c", "dir"), property("d", "dir"), property("all", "${a}, ${b},${c} ,${d},")),
	}
	for loader, want := range map[string][]string{"": {"home", "env", "dir", "option"}, "OPTION": {"${a}", "${b}", "dir", "option"}, "env": nil} {
		c, err := Load(map[string]string{OptionDir: "/dir", OptionLoader: loader, "hadoop.d": "option"}, all.read)
		if err != nil {
			t.Fatal(err)
		} else if got := c.List("all"); !slices.Equal(got, want) {
			t.Errorf("the loader %q gave %q, want %q", loader, got, want)
		}
	}
}

func TestReferencesToEachOtherEnd(t *testing.T) {
	var c Conf
	c.Set("a", "${a}${a}${a}${a}")
	if got := c.Get("a"); !strings.HasPrefix(got, "${a}") || len(got) > 1<<16 {
		t.Errorf("got %d bytes", len(got))
	}
}
