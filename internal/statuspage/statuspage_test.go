package statuspage

import (
	"errors"
	"html"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/lakedredge/dredge/model/upkeep"
)

var (
	assets = regexp.MustCompile(`(?s)<style>.*?</style>|<script>.*?</script>`)
	tags   = regexp.MustCompile(`<[^>]*>`)
)

// words is the text of a page, with one space between its elements.
func words(page string) string {
	return strings.Join(strings.Fields(html.UnescapeString(tags.ReplaceAllString(assets.ReplaceAllString(page, ""), " "))), " ")
}

func ask(report upkeep.Report, request *http.Request) *httptest.ResponseRecorder {
	response := httptest.NewRecorder()
	Handler(func() upkeep.Report { return report }).ServeHTTP(response, request)
	return response
}

func get(report upkeep.Report, target string) *httptest.ResponseRecorder {
	return ask(report, httptest.NewRequest(http.MethodGet, target, nil))
}

func with(report upkeep.Report, change func(*upkeep.Report)) upkeep.Report {
	change(&report)
	return report
}

func TestWhatThePagesSay(t *testing.T) {
	dry := with(busy(), func(r *upkeep.Report) { r.DryRun = true })
	for name, c := range map[string]struct {
		report     upkeep.Report
		table      string
		want, lack []string
	}{
		"the overview": {report: busy(), want: []string{
			"2 tables need attention damaged shop.refunds snapshot 41 needs", "1 damaged 1 blocked 1 waiting",
			"since 8 Mar 10:00 Space freed 3.0 GiB net of 1.0 GiB written", "Files merged 4,120 into 12 files", "Created 1 tag",
			"10.0 GiB in 1 of 6 tables", "missing damaged unknown unknown", "blocked 4,120 → 12 1.1 GiB 3.0 GiB", "−5.0 MiB",
		}, lack: []string{"ould"}},
		"all is well":     {report: reportOf(many(8).Tables[5:]...), want: []string{"Nothing needs attention 2 healthy"}, lack: []string{"not checked"}},
		"none is checked": {report: reportOf(busy().Tables[2:]...), want: []string{"Nothing needs attention so far", "3 tables not checked yet"}, lack: []string{"History"}},
		"one is not":      {report: reportOf(busy().Tables[1:]...), want: []string{"1 table needs attention"}},
		"many are not":    {report: odd(), want: []string{"6 tables need attention", "and 3 more"}},
		"all is skipped":  {report: reportOf(busy().Tables[5]), want: []string{"Every table is skipped"}},
		"no tables":       {report: reportOf(), want: []string{"No tables found"}, lack: []string{"Nothing needs", "0 B"}},
		"no listing": {
			report: with(reportOf(busy().Tables[4]), func(r *upkeep.Report) { r.Problem = "list s3://lake: denied" }),
			want:   []string{"The tables could not be listed list s3://lake: denied", "last seen"}, lack: []string{"Nothing needs"},
		},
		"a table": {report: busy(), table: "shop.orders", want: []string{
			"Orphan removal, Check Rules shop, hot tables", `Expiry 212 snapshots (would free 7.0 GiB) Blocked: the consumer "billing" holds them`, "Why it waits: outside the window Not before: 9 Mar 22:00",
			"Live 2.0 GiB 12 files History 7.0 GiB 9,100 files Orphans 900.0 MiB", "under 128 KiB 4,000 0", "under 128 MiB 0 12",
			"Merged 4,120 files into 12 9 Mar 11:55 · 1m 23s", "Failed: delete snapshot-7: access denied Expired 2 snapshots", "keeps 14 files",
		}},
		"a table that was not read": {report: busy(), table: "shop.refunds", want: []string{
			"Kind unknown", "Last look none yet", "Space Unknown", "File sizes Unknown",
		}, lack: []string{"Live", "under 128"}},
		"a table that grew": {report: busy(), table: "web.sessions", want: []string{"Space added 5.0 MiB until"}, lack: []string{"Space freed"}},
		"a dry run": {report: dry, want: []string{"Dry run", "Would free 4.0 GiB", "Files to merge 4,120", "Would create 1 tag"},
			lack: []string{"Saved", "reed", "merged", "expired", "removed", "→"}},
		"a dry run's table": {report: dry, table: "shop.orders", want: []string{"Compaction Would merge 4,120 files", "4,120 live data files"},
			lack: []string{"Saved", "reed", "erged", "xpired", "removed"}},
		"secrets and control characters": {
			report: reportOf(upkeep.Table{Name: "db.a\u202eb\x00", State: upkeep.Failing, Reason: "open https://user:hunter2@host/x: denied"}),
			want:   []string{`db.a\u202eb\x00`, "denied"}, lack: []string{"hunter2", "\u202e"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			target := "/"
			if c.table != "" {
				target += "?table=" + c.table
			}
			served := words(get(c.report, target).Body.String())
			var file strings.Builder
			if err := Write(&file, c.report); err != nil {
				t.Fatal(err)
			}
			for _, want := range c.want {
				if !strings.Contains(served, want) || !strings.Contains(words(file.String()), want) {
					t.Errorf("the served page or the file lacks %q:\n%s", want, served)
				}
			}
			for _, lack := range c.lack {
				if strings.Contains(served, lack) {
					t.Errorf("the page has %q:\n%s", lack, served)
				}
			}
		})
	}
}

func TestUsersTextIsShownAsText(t *testing.T) {
	for _, text := range oddTexts {
		response := get(odd(), "/?table="+url.QueryEscape(text))
		if page := response.Body.String(); response.Code != http.StatusOK || strings.Contains(page, "<img") || !strings.Contains(words(page), "Failed: "+text) {
			t.Errorf("%q: status %d:\n%s", text, response.Code, words(page))
		}
		response = get(busy(), "/?table="+url.QueryEscape(text))
		if page := response.Body.String(); response.Code != http.StatusNotFound || !strings.Contains(words(page), "no table named "+text) {
			t.Errorf("%q, which is not there: status %d:\n%s", text, response.Code, words(page))
		}
	}
}

func TestItServesOnlyItsPages(t *testing.T) {
	if code := ask(busy(), httptest.NewRequest(http.MethodPost, "/", nil)).Code; code != http.StatusMethodNotAllowed {
		t.Errorf("POST: status %d", code)
	}
	if code := get(busy(), "/page.js").Code; code != http.StatusNotFound {
		t.Errorf("another path: status %d", code)
	}
	policy := get(busy(), "/").Header().Get("Content-Security-Policy")
	if !strings.HasPrefix(policy, "default-src 'none';") || !strings.Contains(policy, "frame-ancestors 'none'") || strings.Contains(policy, "unsafe") {
		t.Errorf("the policy is %q", policy)
	}
}

func TestWriteReportsAFailure(t *testing.T) {
	reader, writer := io.Pipe()
	reader.CloseWithError(os.ErrPermission)
	if err := Write(writer, busy()); !errors.Is(err, os.ErrPermission) {
		t.Errorf("error = %v", err)
	}
}
