//go:build interop

package rest

import (
	"cmp"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/oracle"
)

// The server signs each request that it gets again, with the request's own time and nonce. Java's
// requests show that our signers are right, and then ours that the client sends what it signed.
func TestInteropSignaturesEqualJavas(t *testing.T) {
	java := oracle.Java(t, oracle.Paimon2)
	name, pageToken := Name{Database: "a b+c~*é/%", Table: "t&=表", Branch: "b 1"}, "x y+/=~*&é"
	for _, algorithm := range []string{"default", "openapi"} {
		for _, token := range []string{"", "a+security/token="} {
			keys := Keys{ID: "the-id", Secret: "the/secret+", SecurityToken: token}
			settings := settingsOf("token.provider=dlf", "dlf.region=cn-test-1", "dlf.signing-algorithm="+algorithm, "warehouse=my lake~*",
				keyAccessID+"="+keys.ID, keyAccessSecret+"="+keys.Secret)
			if token != "" {
				settings[keySecurityToken] = token
			}
			sign, err := signerOf(settings, "")
			if err != nil {
				t.Fatal(err)
			}
			paths := make(chan string, 10)
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				path, _, _ := strings.Cut(r.RequestURI, "?")
				again := Request{Method: r.Method, Path: path, Query: map[string]string{}, Nonce: r.Header.Get("X-Acs-Signature-Nonce")}
				again.Body, _ = io.ReadAll(r.Body)
				for key := range r.URL.Query() {
					again.Query[key] = r.URL.Query().Get(key)
				}
				if again.Time, _ = http.ParseTime(r.Header.Get("Date")); algorithm == "default" {
					again.Time, _ = time.Parse("20060102T150405Z", r.Header.Get("X-Dlf-Date"))
				}
				for header, ours := range sign(again, keys) {
					if sent := r.Header.Get(header); sent != ours {
						t.Errorf("%s, %s from %s: %s is %q, and we make it %q", algorithm, r.RequestURI, r.UserAgent(), header, sent, ours)
					}
				}
				paths <- fmt.Sprint(r.Method, path, again.Query, len(again.Body) > 0)
				fmt.Fprint(w, `{"defaults": {"prefix": "p q"}, "branches": []}`)
			}))
			sent := func() (all []string) {
				for len(paths) > 0 {
					all = append(all, <-paths)
				}
				return all
			}
			settings[keyURI] = server.URL
			if err := java.CallREST(oracle.InREST(settings, "a", "b"), oracle.RESTCall{Database: name.Database, Table: name.object(), PageToken: pageToken}); err != nil {
				t.Fatal(err)
			}
			byJava, c, ctx := sent(), New(settings), t.Context()
			_, err = c.Branches(ctx, name)
			err = cmp.Or(err,
				c.call(ctx, "list", Request{Method: http.MethodGet, Path: "/databases/" + Escape(name.Database) + "/tables", Query: map[string]string{"maxResults": "7", "pageToken": pageToken}}, nil, nil),
				c.call(ctx, "create", Request{Method: http.MethodPost, Path: "/databases"}, name, nil))
			if byUs := sent(); err != nil || len(byJava) != 4 || !slices.Equal(byJava, byUs) {
				t.Errorf("Java sent\n%q\nand we\n%q: %v", byJava, byUs, err)
			}
			server.Close()
		}
	}
}
