package metrics

import (
	"net"
	"net/http"
	"os"
	"testing"
)

// claiming is a listener on loopback that claims another address.
type claiming struct {
	net.Listener
	ip string
}

func (c claiming) Addr() net.Addr { return &net.TCPAddr{IP: net.ParseIP(c.ip)} }

func TestAServerOnLoopbackRefusesAForeignHost(t *testing.T) {
	machine, err := os.Hostname()
	if err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct {
		listener, host string
		want           int
	}{
		{"127.0.0.1", "127.0.0.1:9464", http.StatusOK},
		{"127.0.0.1", "LocalHost:8080", http.StatusOK},
		{"127.0.0.1", "localhost.", http.StatusOK},
		{"::1", "[::1]:9464", http.StatusOK},
		{"127.0.1.1", machine + ":9464", http.StatusOK},
		{"127.0.0.1", "192.0.2.1:9464", http.StatusOK}, // A sidecar passes on a probe of the pod's address.
		{"127.0.0.1", "site.example:9464", http.StatusForbidden},
		{"::1", "localhost.site.example", http.StatusForbidden},
		{"127.0.0.1", "127.0.0.1.site.example", http.StatusForbidden},
		{"::", "dredge.lake.svc:9464", http.StatusOK},
		{"192.0.2.1", "site.example", http.StatusOK},
	} {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		page := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
		stop := ServeUpkeep(claiming{listener, c.listener}, page, func() Upkeep { return Upkeep{} })
		for _, path := range []string{"/", "/metrics", "/healthz", "/livez"} {
			request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "http://"+listener.Addr().String()+path, nil)
			if err != nil {
				t.Fatal(err)
			}
			request.Host, request.Close = c.host, true
			response, err := http.DefaultClient.Do(request)
			if err != nil {
				t.Fatal(err)
			}
			if _ = response.Body.Close(); response.StatusCode != c.want {
				t.Errorf("%s%s on %s: status %d, want %d", c.host, path, c.listener, response.StatusCode, c.want)
			}
		}
		stop()
	}
}
