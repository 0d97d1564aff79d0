// Package hadoopconf reads Hadoop's and Hive's *-site.xml files, and finds them as
// Paimon does.
package hadoopconf

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
)

// Paimon's catalog options.
const (
	OptionDir    = "hadoop-conf-dir"
	OptionLoader = "hadoop-conf-loader"
	// OptionPrefix and a property's name set that property.
	OptionPrefix = "hadoop."
)

// maxExpansions is Hadoop's own limit on the references in one value.
const maxExpansions = 20

// ReadFunc returns a whole file. For an absent one, its error is [fs.ErrNotExist].
type ReadFunc func(path string) ([]byte, error)

// Conf is a set of properties. The zero value is empty. Once filled, it is safe for
// concurrent use.
type Conf struct {
	values map[string]string
	final  map[string]bool
}

// Load reads core-site.xml and hdfs-site.xml from under HADOOP_HOME, then from
// HADOOP_CONF_DIR, then from the option hadoop-conf-dir, and puts the options that start
// with "hadoop." on top. Having no files is no error, unless the option named a folder.
// A nil read means the local disk.
func Load(options map[string]string, read ReadFunc) (*Conf, error) {
	loader := strings.ToLower(strings.TrimSpace(options[OptionLoader]))
	if !slices.Contains([]string{"", "all", "env", "option"}, loader) {
		return nil, fmt.Errorf("%s is %q: write all, env or option", OptionLoader, options[OptionLoader])
	}
	c := &Conf{}
	var folders []string
	if home := os.Getenv("HADOOP_HOME"); home != "" && loader != "option" {
		folders = append(folders, home+"/conf", home+"/etc/hadoop")
	}
	if dir := strings.TrimSpace(os.Getenv("HADOOP_CONF_DIR")); dir != "" && loader != "option" {
		folders = append(folders, dir)
	}
	named := strings.TrimSpace(options[OptionDir])
	if named != "" && loader != "env" {
		folders = append(folders, named)
	}
	for _, dir := range folders {
		if found, err := c.AddFolder(dir, read, "core-site.xml", "hdfs-site.xml"); err != nil {
			return nil, err
		} else if !found && dir == named {
			return nil, fmt.Errorf("%s is %q, which has no core-site.xml or hdfs-site.xml: name the folder that holds them", OptionDir, dir)
		}
	}
	for key, value := range options {
		if name, ok := strings.CutPrefix(key, OptionPrefix); ok {
			c.Set(name, value)
		}
	}
	return c, nil
}

// AddFolder reads those of the named files that dir has, and reports whether it has any.
// A property replaces an earlier one, unless that is final. A nil read means the local disk.
func (c *Conf) AddFolder(dir string, read ReadFunc, names ...string) (found bool, err error) {
	if read == nil {
		read = func(path string) ([]byte, error) { return os.ReadFile(localPath(path)) }
	}
	for _, name := range names {
		path := strings.TrimRight(dir, "/") + "/" + name
		data, err := read(path)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err == nil {
			err = c.parse(path, data, read, 0)
		}
		if err != nil {
			// The cause is flattened, so that an absent include cannot pass for an absent table.
			return false, errors.New("read Hadoop's configuration: " + err.Error())
		}
		found = true
	}
	return found, nil
}

func localPath(uri string) string {
	if rest, ok := strings.CutPrefix(uri, "file:"); ok {
		return strings.TrimPrefix(rest, "//")
	}
	return uri
}

// Set replaces a property, even a final one.
func (c *Conf) Set(name, value string) {
	if c.values == nil {
		c.values, c.final = map[string]string{}, map[string]bool{}
	}
	c.values[name] = value
}

// Names returns the names of all properties, in order.
func (c *Conf) Names() []string { return slices.Sorted(maps.Keys(c.values)) }

var (
	variable = regexp.MustCompile(`\$\{([^${}\s]+)\}`)
	// environment matches env.NAME, env.NAME-default and env.NAME:-default.
	environment = regexp.MustCompile(`^env\.([^:-]+)(?:(:?-)(.*))?$`)
)

// Get returns a property without the space around it, or nothing if it is not set.
// ${name} in it stands for another property, and ${env.NAME} for an environment variable.
// A reference to neither stays as it is.
func (c *Conf) Get(name string) string {
	const longest = 1 << 16 // References that multiply stop here.
	value := c.values[name]
	for range maxExpansions {
		expanded := variable.ReplaceAllStringFunc(value, c.lookUp)
		if expanded == value || len(expanded) > longest {
			break
		}
		value = expanded
	}
	return strings.TrimSpace(value)
}

func (c *Conf) lookUp(reference string) string {
	name := reference[2 : len(reference)-1]
	if match := environment.FindStringSubmatch(name); match != nil {
		value, set := os.LookupEnv(match[1])
		if match[2] == ":-" && value == "" || match[2] == "-" && !set {
			return match[3]
		} else if set {
			return value
		}
	}
	if value, ok := c.values[name]; ok {
		return strings.TrimSpace(value)
	}
	return reference
}

// List returns the items of a property that commas separate.
func (c *Conf) List(name string) []string {
	var items []string
	for item := range strings.SplitSeq(c.Get(name), ",") {
		if item = strings.TrimSpace(item); item != "" {
			items = append(items, item)
		}
	}
	return items
}

// Bool reports whether a property is "true", in any case.
func (c *Conf) Bool(name string) bool { return strings.EqualFold(c.Get(name), "true") }
