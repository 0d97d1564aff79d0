// Package hdfs is a client of HDFS, made for a program that must neither replace a file
// nor mistake a failure for an absent one.
//
// The library colinmarc/hdfs moves the bytes to and from data nodes. This package speaks
// to the name node itself, because the library has no rename that spares its target, does
// not say which files are open, and gives up on a call whose reply is lost in a failover.
// Field numbers are those of Hadoop's ClientNamenodeProtocol.proto and hdfs.proto.
package hdfs

import (
	"cmp"
	"fmt"
	"net"
	"net/url"
	"os"
	"os/user"
	"slices"
	"strings"
	"sync"

	"github.com/lakedredge/dredge/io/internal/hadoopconf"
	"github.com/lakedredge/dredge/io/internal/kerberos"
)

// OptionUser names the user on a cluster without Kerberos, where HADOOP_USER_NAME cannot
// be set, as on the workers of a runner.
const OptionUser = "hdfs.user"

const (
	defaultPort = "8020"
	// giveConf ends the errors that a lack of configuration can cause.
	giveConf = "set HADOOP_CONF_DIR or " + hadoopconf.OptionDir
)

// Client reaches any number of clusters as one user. It is safe for concurrent use.
type Client struct {
	conf *hadoopconf.Conf
	settings
	user string
	// login is called only once a cluster asks for Kerberos.
	login func() (*kerberos.Login, error)

	mu       sync.Mutex
	clusters map[string]*Cluster // By authority, and by their name nodes' addresses.
}

// New reads Hadoop's configuration as Paimon's catalog options say. It makes no request.
func New(options map[string]string, read hadoopconf.ReadFunc) (*Client, error) {
	conf, err := hadoopconf.Load(options, read)
	if err != nil {
		return nil, err
	}
	c := &Client{conf: conf, user: cmp.Or(options[OptionUser], os.Getenv("HADOOP_USER_NAME")), clusters: map[string]*Cluster{}}
	if c.settings, err = settingsOf(conf); err != nil {
		return nil, err
	}
	if c.user == "" {
		if current, err := user.Current(); err == nil {
			c.user = current.Username[strings.LastIndexByte(current.Username, '\\')+1:] // Windows puts a domain first.
		}
	}
	c.login = sync.OnceValues(func() (*kerberos.Login, error) { return kerberos.New(options) })
	return c, nil
}

// Cluster returns the file system that a URI's authority names: a name service, a host
// with or without its port, or nothing for fs.defaultFS. Authorities that are known to
// lead to the same name nodes share one.
func (c *Client) Cluster(authority string) (*Cluster, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if cluster, ok := c.clusters[authority]; ok {
		return cluster, nil
	}
	addresses, err := c.addressesOf(authority)
	if err != nil {
		return nil, err
	}
	key := " " + strings.Join(addresses, " ")
	if c.clusters[key] == nil {
		c.clusters[key] = newCluster(c, addresses)
	}
	c.clusters[authority] = c.clusters[key]
	return c.clusters[key], nil
}

// CloseIdleConnections leaves the client usable.
func (c *Client) CloseIdleConnections() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, cluster := range c.clusters {
		for _, node := range cluster.nodes {
			if conn := node.conn.Load(); conn != nil {
				conn.closeIfIdle()
			}
		}
	}
}

func (c *Client) addressesOf(authority string) ([]string, error) {
	if authority == "" {
		given := cmp.Or(c.conf.Get("fs.defaultFS"), c.conf.Get("fs.default.name"))
		uri, err := url.Parse(given)
		switch {
		case given == "":
			return nil, fmt.Errorf("the path has no host, and fs.defaultFS is not set: write hdfs://host:port/path, or %s", giveConf)
		case err != nil || !strings.EqualFold(uri.Scheme, "hdfs") || uri.Host == "":
			return nil, fmt.Errorf("the path has no host, and fs.defaultFS is %q, not an hdfs: URI: write hdfs://host:port/path or hdfs://nameservice/path", given)
		}
		authority = uri.Host
	}
	if strings.Contains(authority, "@") {
		return nil, fmt.Errorf("an hdfs: URI cannot name a user: set %s", OptionUser)
	}
	address := withPort(authority)
	host, port, _ := net.SplitHostPort(address)
	if c.isMountTable(host) {
		return nil, fmt.Errorf("%s is a viewfs mount table, which is not supported: name the name service that holds the path", host)
	}
	services := c.conf.List("dfs.nameservices")
	if addresses := c.nameNodesOf(host); len(addresses) > 0 && port == defaultPort {
		return addresses, nil
	} else if host == authority && slices.Contains(services, host) {
		return nil, fmt.Errorf("the name service %s has no name nodes: set dfs.ha.namenodes.%[1]s, and dfs.namenode.rpc-address.%[1]s.ID for each", host)
	}
	// A path that names one node of a pair goes on working after a failover.
	for _, service := range services {
		if addresses := c.nameNodesOf(service); slices.Contains(addresses, address) {
			return addresses, nil
		}
	}
	return []string{address}, nil
}

// isMountTable reports whether Java's clients would send the host's paths elsewhere.
func (c *Client) isMountTable(host string) bool {
	return strings.Contains(c.conf.Get("fs.hdfs.impl"), "View") && slices.ContainsFunc(c.conf.Names(), func(name string) bool {
		return strings.HasPrefix(name, "fs.viewfs.mounttable."+host+".link") || name == "fs.viewfs.mounttable.path"
	})
}

func (c *Client) nameNodesOf(service string) (addresses []string) {
	const prefix = "dfs.namenode.rpc-address."
	keys := []string{prefix + service}
	if ids := c.conf.List("dfs.ha.namenodes." + service); len(ids) > 0 {
		keys = nil
		for _, id := range ids {
			keys = append(keys, prefix+service+"."+id)
		}
	}
	for _, key := range keys {
		if address := c.conf.Get(key); address != "" {
			addresses = append(addresses, withPort(strings.TrimPrefix(address, "hdfs://")))
		}
	}
	return addresses
}

func withPort(authority string) string {
	if _, _, err := net.SplitHostPort(authority); err != nil {
		return authority + ":" + defaultPort
	}
	return authority
}
