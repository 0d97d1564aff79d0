// Package resttest runs a fake of Paimon's REST catalog on loopback, written from its OpenAPI
// file. Paimon's Java and Python clients work against it. It shares no code with dredge's client.
package resttest

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/lakedredge/dredge/io/store"
)

// Warehouse is the name that the server answers to, and Token its first bearer token.
const (
	Warehouse = "the-lake"
	Token     = "resttest-bearer-token"

	prefix = "cat 1"
	// header is given by the config call, and wanted in all others.
	header = "X-Resttest-Instance"
	// pageSize is small, so that most listings have several pages.
	pageSize = 2
)

// Config describes a server. The zero value keeps tables in a temporary folder, with all their files.
type Config struct {
	// Store and Root are where new tables go.
	Store store.Store
	Root  string
	// Unfiled, if positive, is how many of the newest snapshots only the server has. It then
	// also keeps its tags, branches and consumers to itself.
	Unfiled int
	// Tokens, if set, turns data tokens on, and gives each.
	Tokens func() (settings map[string]string, expires time.Time)
}

// Request is a call, as a hook sees it.
type Request struct {
	// Call is the method and the path, with * for each name: "GET tables/*/tags/*", or "GET config".
	Call string
	// Table is the name in the path, with any branch.
	Table string
	// FromDredge is false for Paimon's clients.
	FromDredge bool
}

// Fault is a reply in place of the true one.
type Fault struct {
	// Status is the HTTP status. Zero drops the connection instead.
	Status int
	// Body replaces the usual error.
	Body string
	// TakesEffect carries the request out first, as when a reply is lost.
	TakesEffect bool
}

// Server is a catalog with one warehouse. Its methods may be called from hooks.
type Server struct {
	// URL is the setting uri.
	URL string

	config Config
	t      testing.TB
	hidden string

	hookMu sync.Mutex
	hook   func(Request) *Fault
	counts map[string]int
	token  string

	mu        sync.Mutex // Makes each request one step.
	databases map[string]map[string]*Table
}

// Start runs a server until the test ends.
func Start(t testing.TB, config Config) *Server {
	t.Helper()
	if config.Store == nil {
		config.Store, config.Root = store.Local(), must(store.Canonical(t.TempDir()))
	}
	s := &Server{config: config, t: t, hidden: must(store.Canonical(t.TempDir())), token: Token, counts: map[string]int{}, databases: map[string]map[string]*Table{}}
	listener := httptest.NewServer(http.HandlerFunc(s.serveHTTP))
	t.Cleanup(listener.Close)
	s.URL = listener.URL
	return s
}

// Settings are a client's catalog options.
func (s *Server) Settings() map[string]string {
	return map[string]string{"metastore": "rest", "uri": s.URL, "warehouse": Warehouse, "token.provider": "bear", "token": Token}
}

// SetToken has the server accept only this bearer token.
func (s *Server) SetToken(token string) {
	s.hookMu.Lock()
	defer s.hookMu.Unlock()
	s.token = token
}

// Inject runs hook before each request, in place of any earlier hook. It is called from many
// goroutines at once, may block, and returns nil for no fault.
func (s *Server) Inject(hook func(Request) *Fault) {
	s.hookMu.Lock()
	defer s.hookMu.Unlock()
	s.hook = hook
}

// Counts returns how often each [Request.Call] was made, failed ones included.
func (s *Server) Counts() map[string]int {
	s.hookMu.Lock()
	defer s.hookMu.Unlock()
	return maps.Clone(s.counts)
}

// refusal is an ErrorResponse. Handlers panic with one.
type refusal struct {
	Code         int    `json:"code"`
	ResourceType string `json:"resourceType,omitempty"`
	ResourceName string `json:"resourceName,omitempty"`
	Message      string `json:"message"`
}

func refuse(code int, kind, name string) {
	panic(refusal{code, kind, name, strings.TrimSpace(fmt.Sprint(http.StatusText(code), " ", strings.ToLower(kind), " ", name))})
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(refusal{Code: http.StatusInternalServerError, Message: err.Error()})
	}
}

// call is a parsed request.
type call struct {
	Request
	query url.Values
	body  []byte
	// names are those in the path: a database, a table, and one more.
	names [3]string
}

func (c call) decode(into any) {
	if err := json.Unmarshal(c.body, into); err != nil {
		refuse(http.StatusBadRequest, "", err.Error())
	}
}

func parse(r *http.Request) call {
	c := call{query: r.URL.Query()}
	c.body, _ = io.ReadAll(r.Body) // One that is cut short does not decode.
	c.FromDredge = r.UserAgent() == "dredge"
	parts := strings.Split(r.URL.EscapedPath(), "/")
	for i, part := range parts {
		parts[i], _ = url.QueryUnescape(part)
	}
	if len(parts) < 4 || parts[1] != "v1" || parts[2] != prefix {
		c.Call = r.Method + " " + strings.TrimPrefix(r.URL.Path, "/v1/")
		return c
	}
	parts = parts[3:]
	for i := 1; i < len(parts) && i/2 < len(c.names); i += 2 {
		if parts[i-1] != "consumers" {
			c.names[i/2], parts[i] = parts[i], "*"
		}
	}
	if len(parts) > 2 {
		parts = parts[2:]
	}
	c.Call, c.Table = r.Method+" "+strings.Join(parts, "/"), c.names[1]
	return c
}

func (s *Server) serveHTTP(w http.ResponseWriter, r *http.Request) {
	c := parse(r)
	s.hookMu.Lock()
	s.counts[c.Call]++
	hook, token := s.hook, s.token
	s.hookMu.Unlock()
	var fault *Fault
	if hook != nil {
		fault = hook(c.Request)
	}
	status, reply := http.StatusUnauthorized, any(refusal{Code: http.StatusUnauthorized, Message: "unknown token " + r.Header.Get("Authorization")})
	switch {
	case r.Header.Get("Authorization") != "Bearer "+token:
	case c.Call != "GET config" && r.Header.Get(header) != "1":
		status, reply = http.StatusBadRequest, refusal{Code: http.StatusBadRequest, Message: "the config call's header is missing"}
	case fault == nil || fault.TakesEffect:
		status, reply = s.answer(c)
	}
	if fault != nil && fault.Status == 0 {
		panic(http.ErrAbortHandler)
	} else if fault != nil {
		status, reply = fault.Status, refusal{Code: fault.Status, Message: "injected"}
	}
	w.Header().Set("Content-Type", "application/json")
	if w.WriteHeader(status); fault != nil && fault.Body != "" {
		_, _ = io.WriteString(w, fault.Body)
	} else {
		_ = json.NewEncoder(w).Encode(reply) // The client may have gone.
	}
}

func (s *Server) answer(c call) (status int, reply any) {
	s.mu.Lock()
	defer s.mu.Unlock()
	defer func() {
		if cause := recover(); cause != nil {
			r, ok := cause.(refusal)
			if !ok {
				s.t.Errorf("resttest: %s: %v", c.Call, cause)
			}
			status, reply = cmp.Or(r.Code, http.StatusInternalServerError), r
		}
	}()
	if handle, ok := catalogCalls[c.Call]; ok {
		return http.StatusOK, handle(s, c)
	} else if handle, ok := tableCalls[c.Call]; ok {
		return http.StatusOK, handle(s.branch(c.names[0], c.names[1]), c)
	}
	return http.StatusNotImplemented, refusal{Code: http.StatusNotImplemented, Message: c.Call}
}

type object = map[string]any

// page cuts a listing where the request says. Its tokens need escaping.
func page[T any](c call, field string, all []T) object {
	start, _ := strconv.Atoi(strings.TrimPrefix(c.query.Get("pageToken"), "at +/"))
	start = min(start, len(all))
	end := min(start+pageSize, len(all))
	reply := object{field: append([]T{}, all[start:end]...)}
	if end < len(all) {
		reply["nextPageToken"] = fmt.Sprint("at +/", end)
	}
	return reply
}

func sortedKeys[T any](m map[string]T) []string { return slices.Sorted(maps.Keys(m)) }
