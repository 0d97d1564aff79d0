package bucket

import (
	"bufio"
	"io"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"
)

const tempPrefix = "temp/"

// Temp is the one folder that can be written, for the journal and the signals of
// a job on a cluster.
const Temp = Root + "/" + tempPrefix

// tempFolder holds few objects, so each request can be served from a sorted copy.
type tempFolder struct {
	mu       sync.Mutex
	contents map[string][]byte
}

func (t *tempFolder) serve(w http.ResponseWriter, r *http.Request, key string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if r.Method == http.MethodPut {
		t.put(w, r, key)
		return
	}
	keys := slices.Sorted(maps.Keys(t.contents))
	view := objects{keys: keySpace{stored: keys}, contents: t.contents, modified: time.Now().UTC(), deleted: newPlaces(len(keys))}
	view.serve(w, r, key)
	view.deleted.drain(func(i int) { delete(t.contents, keys[i]) })
}

func (t *tempFolder) put(w http.ResponseWriter, r *http.Request, key string) {
	data, err := io.ReadAll(r.Body)
	if _, exists := t.contents[key]; exists && r.Header.Get("If-None-Match") == "*" {
		http.Error(w, "<Error><Code>PreconditionFailed</Code></Error>", http.StatusPreconditionFailed)
	} else if err == nil {
		t.contents[key] = data
	}
}

// inTemp reports whether a request's key, prefix or first key to delete lies in the folder.
func inTemp(r *http.Request, key string) bool {
	if r.Method == http.MethodPost {
		body := bufio.NewReader(r.Body)
		start, _ := body.Peek(body.Size()) // a shorter body is all there
		_, key, _ = strings.Cut(string(start), "<Key>")
		r.Body = io.NopCloser(body)
	}
	return strings.HasPrefix(key+r.URL.Query().Get("prefix"), tempPrefix)
}
