package packaging

import (
	"io"
	"net"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/internal/metrics"
	"github.com/lakedredge/dredge/model/upkeep"
)

func read(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(content)
}

func get(t *testing.T, url string) string {
	t.Helper()
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	if err != nil || response.StatusCode != http.StatusOK {
		t.Fatalf("%s: status %d, %v: %s", url, response.StatusCode, err, body)
	}
	return string(body)
}

// promtool tests the rules on series that we write ourselves, and cannot know whether dredge serves them.
func TestTheAlertsUseMetricsThatAreServed(t *testing.T) {
	var status metrics.Upkeep
	for _, state := range upkeep.States() {
		status.Tables = append(status.Tables, upkeep.Table{Name: "db." + string(state), State: state})
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer metrics.ServeUpkeep(listener, http.NotFoundHandler(), func() metrics.Upkeep { return status })()
	series := regexp.MustCompile(`(dredge_\w+)(?:\{(.*?)\})?`)
	samples := regexp.MustCompile(`(?m)^#.*`).ReplaceAllString(get(t, "http://"+listener.Addr().String()+"/metrics"), "")
	served := series.FindAllStringSubmatch(samples, -1)

	alerts := strings.Split(read(t, "prometheus/alerts.yaml"), "- alert: ")[1:]
	for _, alert := range alerts {
		name, _, _ := strings.Cut(alert, "\n")
		used := series.FindAllStringSubmatch(alert, -1)
		if len(used) == 0 || !strings.Contains(read(t, "prometheus/alerts_test.yaml"), "alertname: "+name) {
			t.Errorf("%s uses no metric of dredge's, or has no test", name)
		}
		for _, use := range used {
			// A series needs the labels that select it, and those that the summary names.
			labels := strings.Split(use[2], ",")
			for _, label := range regexp.MustCompile(`\$labels\.(\w+)`).FindAllStringSubmatch(alert, -1) {
				labels = append(labels, label[1]+"=")
			}
			if !slices.ContainsFunc(served, func(s []string) bool {
				return s[1] == use[1] && !slices.ContainsFunc(labels, func(label string) bool { return !strings.Contains(","+s[2], ","+label) })
			}) {
				t.Errorf("%s needs %s with the labels %q, which is not served", name, use[1], labels)
			}
		}
	}
	if len(alerts) == 0 {
		t.Error("no alert was found")
	}
}
