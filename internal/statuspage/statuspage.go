// Package statuspage shows the maintenance of a warehouse as a web page. The page
// changes nothing, and loads nothing but itself.
package statuspage

import (
	"bufio"
	"bytes"
	"crypto/sha256"
	_ "embed" // For the template, the style and the script.
	"encoding/base64"
	"fmt"
	"html/template"
	"io"
	"net/http"
	"strings"
	"sync"

	"github.com/lakedredge/dredge/model/upkeep"
)

var (
	//go:embed page.html
	pageHTML string
	//go:embed page.css
	pageCSS string
	//go:embed page.js
	pageJS string
)

// Every command links this package, so the template is parsed only once a page is wanted.
var pageTemplate = sync.OnceValue(func() *template.Template {
	return template.Must(template.New("page").Funcs(functions).Parse(unindent(pageHTML)))
})

// unindent drops the template's indentation, which would be repeated for every table.
func unindent(text string) string {
	var out strings.Builder
	for line := range strings.Lines(text) {
		out.WriteString(strings.TrimLeft(line, " "))
	}
	return out.String()
}

// policy allows the page's own style and script, its icon, and asking its server again.
func policy() string {
	return fmt.Sprintf("default-src 'none'; style-src %s; script-src %s; img-src data:; connect-src 'self'; base-uri 'none'; form-action 'none'",
		hashSource(pageCSS), hashSource(pageJS))
}

func hashSource(text string) string {
	// A browser hashes what it has parsed, which has no carriage returns whatever the checkout had.
	sum := sha256.Sum256([]byte(strings.ReplaceAll(text, "\r\n", "\n")))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

// Write writes the overview and every table's page as one HTML file.
func Write(w io.Writer, report upkeep.Report) error {
	out := bufio.NewWriter(w)
	err := pageTemplate().Execute(out, newOverview(report, false))
	if err == nil {
		err = out.Flush()
	}
	if err != nil {
		return fmt.Errorf("write the status page: %w", err)
	}
	return nil
}

// Handler serves the overview at "/", and a table's page at "/?table=NAME". It calls
// report once for each request, from any goroutine, and does not change the result.
func Handler(report func() upkeep.Report) http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /{$}", func(w http.ResponseWriter, r *http.Request) {
		var p *page
		if query := r.URL.Query(); query.Has("table") {
			p = newTablePage(report(), query.Get("table"))
		} else {
			p = newOverview(report(), true)
		}
		var body bytes.Buffer
		if err := pageTemplate().Execute(&body, p); err != nil {
			http.Error(w, "write the status page: "+err.Error(), http.StatusInternalServerError)
			return
		}
		w.Header().Set("Content-Type", "text/html; charset=utf-8")
		if p.View == missingView {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = body.WriteTo(w) // It fails only if the reader has left.
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", policy()+"; frame-ancestors 'none'")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	})
}
