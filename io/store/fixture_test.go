package store_test

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakegcs"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakes3"
	"github.com/lakedredge/dredge/io/store"
)

// backend starts an empty store.
type backend func(*testing.T) (cfg store.Config, root string)

var backends = map[string]backend{
	"local": func(t *testing.T) (store.Config, string) { return storetest.Config(t), tempRoot(t) },
	"gcs": func(t *testing.T) (store.Config, string) {
		server := fakegcs.Start(t)
		return server.Config, server.Root + "/wh"
	},
	"s3": func(t *testing.T) (store.Config, string) {
		server := fakes3.Start(t)
		return server.Config, server.Root
	},
	"oss": func(t *testing.T) (store.Config, string) {
		config, root := fakes3.Start(t).ActAsOSS()
		return config, root + "/wh"
	},
}

// fixture is a store and an empty directory in it. Its methods take relative
// names, and fail the test on an error.
type fixture struct {
	*testing.T
	st   store.Store
	root string
}

func open(t *testing.T, start backend, hooks ...storetest.Hook) fixture {
	cfg, root := start(t)
	for _, hook := range hooks {
		cfg.Wrappers = append(cfg.Wrappers, storetest.Intercept(t, hook))
	}
	return fixture{t, storetest.Open(t, cfg), root}
}

func tempRoot(t *testing.T) string {
	root, err := store.Canonical(t.TempDir())
	check(t, err)
	return root
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantIs(t testing.TB, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

// wantFailure requires a one-line error that holds the words and is not ErrNotFound.
func wantFailure(t testing.TB, err error, words ...string) {
	t.Helper()
	if err == nil || errors.Is(err, store.ErrNotFound) || strings.Contains(err.Error(), "\n") {
		t.Fatalf("got error %v, want a one-line failure other than ErrNotFound", err)
	}
	for _, word := range words {
		if !strings.Contains(err.Error(), word) {
			t.Fatalf("error %q does not mention %q", err, word)
		}
	}
}

func (f fixture) path(name string) string { return store.Join(f.root, name) }

// put writes files that hold their own names.
func (f fixture) put(names ...string) {
	f.Helper()
	for _, name := range names {
		f.write(name, name)
	}
}

func (f fixture) write(name, content string) {
	f.Helper()
	check(f, f.st.WriteFile(f.Context(), f.path(name), []byte(content), store.Overwrite))
}

func (f fixture) target(name string) store.Target {
	f.Helper()
	entry, err := f.st.Stat(f.Context(), f.path(name))
	check(f, err)
	return store.Target{Path: f.path(name), Version: entry.Version}
}

func (f fixture) delete(target store.Target) error {
	return f.st.Delete(f.Context(), []store.Target{target})[0]
}

func (f fixture) wantContent(name, want string) {
	f.Helper()
	data, err := f.st.ReadFile(f.Context(), f.path(name), 1<<30)
	check(f, err)
	if string(data) != want {
		f.Fatalf("%q holds %.40q (%d bytes), want %.40q (%d bytes)", name, data, len(data), want, len(want))
	}
}

func (f fixture) wantAbsent(name string) {
	f.Helper()
	_, err := f.st.Stat(f.Context(), f.path(name))
	wantIs(f, err, store.ErrNotFound)
}

// wantListing marks directories with "/" and odd entries with "?".
func (f fixture) wantListing(req store.ListRequest, want ...string) {
	f.Helper()
	req.Dir = f.path(req.Dir)
	entries, err := store.ListAll(f.Context(), f.st, req)
	check(f, err)
	var got []string
	for _, entry := range entries {
		got = append(got, entry.Name+map[store.Kind]string{store.Dir: "/", store.Other: "?"}[entry.Kind])
	}
	if !req.Recursive {
		slices.Sort(got)
		want = slices.Sorted(slices.Values(want))
	}
	if !slices.Equal(got, want) {
		f.Fatalf("listing %+v gave %q, want %q", req, got, want)
	}
}

// create starts a streamed file, in writes that do not line up with parts.
func (f fixture) create(name, content string) store.Writer {
	f.Helper()
	w, err := f.st.Create(f.Context(), f.path(name))
	check(f, err)
	f.Cleanup(w.Abort)
	for chunk := range slices.Chunk([]byte(content), 3<<20) {
		_, err := w.Write(chunk)
		check(f, err)
	}
	return w
}

// largeContent is more than one part of an upload.
var largeContent = sync.OnceValue(func() string {
	data := make([]byte, 8<<20+12345)
	_, _ = rand.Read(data) // It never fails.
	return string(data)
})

// everyCall makes each call that every store answers with a request.
func everyCall(ctx context.Context, st store.Store, dir string) []error {
	file := store.Join(dir, "file")
	return []error{
		errorOf(st.List(ctx, store.ListRequest{Dir: dir})),
		errorOf(st.Stat(ctx, file)),
		errorOf(st.ReadFile(ctx, file, 10)),
		errorOf(st.ReadAt(ctx, file, make([]byte, 1), 0)),
		errorOf(st.Now(ctx, dir)),
		errorOf(st.Recovery(ctx, dir)),
		st.WriteFile(ctx, store.Join(dir, "new"), nil, store.IfAbsent),
		st.Clone(ctx, store.Target{Path: file}, store.Join(dir, "clone")),
		store.Remove(ctx, st, file),
	}
}

func errorOf[T any](_ T, err error) error { return err }
