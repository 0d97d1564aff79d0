//go:build interop

package statuspage

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/browser"
	"github.com/lakedredge/dredge/model/upkeep"
)

// reader is a browser, and a server whose report can be changed.
type reader struct {
	*browser.Browser
	t      *testing.T
	server *httptest.Server
	report atomic.Pointer[upkeep.Report]
	// proxyOnly makes the server answer as a proxy does when dredge is gone.
	proxyOnly atomic.Bool
}

func (r *reader) serve(report upkeep.Report) {
	r.report.Store(&report)
	r.Open(r.server.URL)
}

func (r *reader) openFile(report upkeep.Report) {
	var page strings.Builder
	if err := Write(&page, report); err != nil {
		r.t.Fatal(err)
	}
	path := filepath.Join(r.t.TempDir(), "report.html")
	if err := os.WriteFile(path, []byte(page.String()), 0o600); err != nil {
		r.t.Fatal(err)
	}
	r.Open("file://" + path)
}

func (r *reader) expect(expression, want string) {
	r.t.Helper()
	if got := r.Eval(expression); got != want {
		r.t.Errorf("%s = %q, want %q", expression, got, want)
	}
}

// Expressions for what the reader sees.
const (
	shownTables = `[...document.querySelectorAll("#tables a")].filter(a => a.checkVisibility()).map(a => a.textContent).join(" ")`
	headline    = `[...document.querySelectorAll("h1")].filter(h => h.checkVisibility()).map(h => h.textContent).join(" and ")`
	focused     = `document.activeElement.textContent`
	warning     = `document.getElementById("gone").innerText`
	// The page's own timer was set before this one, and so fires first.
	nextRefresh = `(async () => {
		const sleep = ms => new Promise(wake => setTimeout(wake, ms));
		await sleep(refreshEvery);
		while (asking) await sleep(20);
	})()`
)

// look checks the page on a wide and a narrow screen. DREDGE_SCREENSHOTS names a folder for pictures of both.
func (r *reader) look(name string) {
	r.t.Helper()
	for _, screen := range []struct {
		width, height int
		scheme        string
	}{{360, 1300, "dark"}, {1200, 1000, "light"}} {
		r.Screen(screen.width, screen.height, screen.scheme)
		r.expect("document.documentElement.scrollWidth <= document.documentElement.clientWidth", "true")
		r.expect(`getComputedStyle(document.body).color.match(/\d+/)[0] > 128 ? "dark" : "light"`, screen.scheme)
		if dir := os.Getenv("DREDGE_SCREENSHOTS"); dir != "" {
			if err := os.WriteFile(filepath.Join(dir, fmt.Sprintf("%s-%d.png", name, screen.width)), r.Screenshot(), 0o600); err != nil {
				r.t.Fatal(err)
			}
		}
	}
	r.expect(`performance.getEntriesByType("resource").filter(r => r.initiatorType != "fetch").length`, "0")
	if complaints := r.Complaints(); len(complaints) > 0 {
		r.t.Errorf("the console has %q", complaints)
	}
}

func TestInteropBrowser(t *testing.T) {
	window := browser.Start(t)
	run := func(name string, test func(r *reader)) {
		t.Run(name, func(t *testing.T) {
			r := &reader{Browser: window.For(t), t: t}
			page := Handler(func() upkeep.Report { return *r.report.Load() })
			r.server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
				if r.proxyOnly.Load() {
					http.Error(w, "<h1>Bad Gateway</h1>", http.StatusBadGateway)
					return
				}
				page.ServeHTTP(w, request)
			}))
			defer r.server.Close()
			r.Open("about:blank")
			r.Complaints()
			r.Screen(1200, 1000, "light")
			test(r)
		})
	}
	for form, open := range map[string]func(*reader, upkeep.Report){"served": (*reader).serve, "file": (*reader).openFile} {
		run(form+"/by keyboard", func(r *reader) {
			open(r, busy())
			r.look(form + "-overview")
			r.Press("/SHOP ")
			r.expect(shownTables, "shop.refunds shop.orders shop.customers")
			r.expect(`document.getElementById("shown").textContent`, "3 of 6 match")
			r.Press(strings.Repeat(browser.Tab, 3))
			r.expect(focused, "Data files")
			for _, want := range []string{
				"descending: shop.orders shop.customers shop.refunds",
				"ascending: shop.customers shop.orders shop.refunds",
				"null: shop.refunds shop.orders shop.customers",
				"descending: shop.orders shop.customers shop.refunds",
			} {
				r.Press(browser.Enter)
				r.expect(`document.activeElement.parentNode.ariaSort + ": " + `+shownTables, want)
			}
			r.Press(strings.Repeat(browser.Tab, 3))
			r.expect(focused, "shop.orders")
			r.Click(":focus")
			r.expect(headline, "shop.orders")
			r.look(form + "-table")
			r.Back()
			r.expect(shownTables, "shop.orders shop.customers shop.refunds")
			r.Press("/consumer")
			r.expect(shownTables, "shop.orders")
		})
		run(form+"/odd names", func(r *reader) {
			open(r, odd())
			r.look(form + "-odd")
			for i, name := range oddTexts {
				r.Click(fmt.Sprintf("#tables tr:nth-child(%d) a", i+1))
				r.expect(headline, name)
				r.expect(`document.title == "ran" || document.images.length`, "0")
				if i == 0 || len(name) > 500 {
					r.look(fmt.Sprintf("%s-odd-%d", form, i))
				}
				r.Click(":is(main, :target) > nav a")
				r.expect(headline, "6 tables need attention")
			}
			r.expect(`document.head.appendChild(Object.assign(document.createElement("script"), {text: "window.ran = true"})) && window.ran`, "undefined")
		})
	}
	run("dry run", func(r *reader) {
		r.openFile(with(busy(), func(r *upkeep.Report) { r.DryRun, r.Watching = true, false }))
		r.look("dry-run")
	})
	run("from no tables to a lost server", func(r *reader) {
		r.serve(reportOf())
		r.expect(headline, "No tables found yet")
		r.look("empty")
		r.report.Store(new(busy()))
		r.Eval(nextRefresh)
		r.expect(headline+` + ", " + document.title`, "2 tables need attention, 2 tables need attention · dredge")
		r.Press("/healthy")
		r.expect(shownTables, "shop.customers")

		const gone = "dredge does not answer. This is how things stood on 9 Mar 2026 12:00:00 UTC."
		r.proxyOnly.Store(true)
		r.Eval("refresh()")
		r.expect(warning, gone)
		r.proxyOnly.Store(false)
		r.Eval("refresh()")
		r.expect(warning, "")
		r.server.Close()
		r.Eval("refresh()")
		r.expect(warning, gone)
		r.expect(shownTables, "shop.customers")
		r.Complaints()
		r.look("gone")
	})
	run("a table's page stays current", func(r *reader) {
		r.serve(busy())
		r.Click("#verdict a")
		r.look("unknown")
		mended := busy()
		mended.Tables[0].State = upkeep.Healthy
		r.report.Store(&mended)
		r.Eval("refresh()")
		r.expect(`document.querySelector(".state").textContent`, "healthy")
		r.report.Store(new(reportOf()))
		r.Eval("refresh()")
		r.expect(headline, "No such table")
		r.report.Store(new(busy()))
		r.Eval("refresh()")
		r.expect(headline, "shop.refunds")
	})
	run("3,000 tables keep the reader's place", func(r *reader) {
		r.serve(many(3000))
		r.look("many")
		r.Press("/db3")
		const place = "document.activeElement.getBoundingClientRect().top"
		r.Eval(`document.querySelector("a[href$='db3.events_1403']").focus()`)
		before := r.Eval(place)

		// Above the reader, a table is dropped and another moves to the top. The one in focus changes.
		next := many(3000)
		next.Tables[1403].After = files(777, 1)
		failing := next.Tables[2103]
		failing.State, failing.Reason = upkeep.Failing, "denied"
		next.Tables = slices.Insert(slices.Delete(slices.Delete(next.Tables, 2103, 2104), 10, 11), 0, failing)
		r.report.Store(&next)
		r.Eval("refresh()")
		r.expect(focused, "db3.events_1403")
		r.expect("Math.abs("+place+" - "+before+") < 1", "true") // A window scrolls by whole pixels.
		r.expect(`document.activeElement.closest("tr").cells[2].textContent`, "4,120 → 777")
		r.expect(`document.getElementById("shown").textContent`, "427 of 2,999 match")
		r.expect(shownTables+".split(' ', 2)", "db3.events_2103,db3.events_17")
	})
}
