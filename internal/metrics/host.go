package metrics

import (
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"os"
	"strings"
)

// refuseForeignHosts keeps a server on loopback private. Any web site can point its own name
// at 127.0.0.1, and its script could then read the names of tables from the page or the metrics.
//
// A server on any other address was opened on purpose, and is reached by names that we
// cannot know, through a Service or a sidecar. It is left as it is.
func refuseForeignHosts(listener net.Addr, next http.Handler) http.Handler {
	if address, ok := listener.(*net.TCPAddr); !ok || !address.IP.IsLoopback() {
		return next
	}
	machine, _ := os.Hostname()
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		host := strings.TrimSuffix((&url.URL{Host: r.Host}).Hostname(), ".")
		if _, err := netip.ParseAddr(host); err == nil || strings.EqualFold(host, "localhost") || strings.EqualFold(host, machine) {
			next.ServeHTTP(w, r)
			return
		}
		http.Error(w, "On loopback, dredge answers only to localhost, this machine's name or an IP address. A proxy must send one as the Host header.", http.StatusForbidden)
	})
}
