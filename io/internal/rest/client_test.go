package rest

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/lakedredge/dredge/internal/permit"
	_ "github.com/lakedredge/dredge/internal/testkit/testenv"
	"github.com/lakedredge/dredge/io/store"
)

var orders = Name{Database: "db", Table: "orders"}

// handlerTransport answers without a socket, so that a test can run on a fake clock.
type handlerTransport http.HandlerFunc

func (h handlerTransport) RoundTrip(r *http.Request) (*http.Response, error) {
	w := httptest.NewRecorder()
	if r.URL.Path == "/v1/config" {
		fmt.Fprint(w, `{"defaults": {"prefix": "p"}}`)
	} else if h(w, r); w.Code == http.StatusTeapot {
		return nil, io.ErrUnexpectedEOF
	}
	return w.Result(), nil
}

func clientOf(t *testing.T, handler http.HandlerFunc, pairs ...string) *Client {
	t.Helper()
	settings := settingsOf(pairs...)
	settings[keyURI] = "127.0.0.1:1"
	if err := Validate(settings); err != nil {
		t.Fatal(err)
	}
	c := New(settings)
	c.http.Transport = handlerTransport(handler)
	return c
}

func settingsOf(pairs ...string) map[string]string {
	settings := map[string]string{}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		settings[key] = value
	}
	return settings
}

func writeFile(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func TestWrongSettingsAreRefusedByName(t *testing.T) {
	const dlf = "uri=http://127.0.0.1 token.provider=dlf "
	for line, want := range map[string]string{
		"":                                                 "needs the setting uri",
		"uri=ftp://host":                                   "has the form",
		"uri=http://me:planted@host":                       "has the form",
		"uri=host token.provider=bear":                     "needs the setting token",
		"uri=host token.provider=oauth":                    "use bear or dlf",
		dlf + "dlf.access-key-id=a":                        "dlf.access-key-secret",
		dlf + "dlf.token-path=/f":                          "needs dlf.region",
		dlf + "dlf.token-loader=imds":                      "use ecs or local_file",
		dlf + "dlf.token-loader=local_file":                "needs dlf.token-path",
		dlf + "dlf.token-path=/f dlf.signing-algorithm=v9": "use default or openapi",
	} {
		if err := Validate(settingsOf(strings.Fields(line)...)); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "planted") {
			t.Errorf("%s: got %v, want %q", line, err, want)
		}
	}
}

func TestTheURIChoosesTheSignerAndTheRegion(t *testing.T) {
	for uri, want := range map[string]string{
		"https://pre-ap-southeast-1-vpc.dlf.example": "/ap-southeast-1/DlfNext/",
		"http://cn-hangzhou-vpc.dlf.example":         "/cn-hangzhou/DlfNext/",
		"https://DlfNext.cn-hangzhou.example":        "acs id:",
	} {
		sign, err := signerOf(nil, uri)
		if err != nil {
			t.Fatal(err)
		} else if got := sign(Request{}, Keys{ID: "id"})["authorization"]; !strings.Contains(got, want) {
			t.Errorf("%s: got %s", uri, got)
		}
	}
}

func TestAListingIsWholeOrAnError(t *testing.T) {
	for _, c := range []struct {
		name  string
		pages []string
		want  []string
	}{
		{"past an empty page", []string{`{"tags":["a"],"nextPageToken":"1"}`, `{"tags":[],"nextPageToken":"2"}`, `{"tags":["b"],"nextPageToken":null}`}, []string{"a", "b"}},
		{"with nulls left out", []string{`{}`}, []string{}},
		{"with a last token that repeats", []string{`{"tags":["a"],"nextPageToken":"1"}`, `{"nextPageToken":"1"}`}, []string{"a"}},
		{"in a circle", []string{`{"tags":["a"],"nextPageToken":"1"}`, `{"tags":["b"],"nextPageToken":"1"}`}, nil},
		{"with a page cut short", []string{`{"tags":["a"],"nextPageToken":"1"}`, `{"tags":["b"`}, nil},
		{"of something else", []string{`{"status":"please log in"}`}, nil},
		{"of a web page", []string{`<html>`}, nil},
		{"of null", []string{`null`}, nil},
		{"of objects", []string{`{"tags":[{"tagName":"a"}]}`}, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			got, err := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
				var page int
				_, _ = fmt.Sscan(r.FormValue("pageToken"), &page)
				fmt.Fprint(w, c.pages[page])
			}).Tags(t.Context(), orders)
			if !slices.Equal(got, c.want) || (err != nil) != (c.want == nil) {
				t.Errorf("%s: got %q, %v", c.name, got, err)
			}
		})
	}
}

func TestOnlyTheServersOwnWordMeansNoSnapshot(t *testing.T) {
	for body, none := range map[string]bool{`{"resourceType":"SNAPSHOT","code":404}`: true, `{"resourceType":"TABLE"}`: false, `{"resourceType":"SNAPSHOT","code":501}`: false, `not found`: false} {
		raw, err := clientOf(t, func(w http.ResponseWriter, _ *http.Request) { http.Error(w, body, http.StatusNotFound) }).Newest(t.Context(), orders)
		if raw != nil || (err == nil) != none || errors.Is(err, store.ErrNotFound) {
			t.Errorf("%s: got %s, %v", body, raw, err)
		}
	}
	if _, err := clientOf(t, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, `{"snapshot":null}`) }).Newest(t.Context(), orders); err == nil {
		t.Error("a reply without a snapshot passed for an empty table")
	}
}

func TestAChangeIsRepeatedOnlyIfItWasNotMade(t *testing.T) {
	for _, c := range []struct {
		status, reads, commits int
		class                  error
	}{
		{http.StatusTooManyRequests, maxThrottled, maxThrottled, store.ErrThrottled},
		{http.StatusServiceUnavailable, maxAttempts, 1, store.ErrUnavailable},
		{http.StatusTeapot, maxAttempts, 1, store.ErrUnavailable}, // No reply.
		{http.StatusUnauthorized, 1, 1, store.ErrDenied},
		{http.StatusForbidden, 1, 1, store.ErrDenied},
	} {
		synctest.Test(t, func(t *testing.T) {
			counts := map[string]int{}
			client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
				counts[r.Method]++
				w.Header().Set("Retry-After", "30")
				w.WriteHeader(c.status)
			})
			start := time.Now()
			_, readErr := client.Table(t.Context(), orders)
			waited := time.Since(start)
			_, commitErr := client.Commit(t.Context(), orders, Commit{})
			if counts["GET"] != c.reads || counts["POST"] != c.commits || !errors.Is(readErr, c.class) || !errors.Is(commitErr, c.class) {
				t.Errorf("%d: after %v, got %v and %v", c.status, counts, readErr, commitErr)
			} else if c.status != http.StatusTeapot && waited != time.Duration(c.reads-1)*30*time.Second {
				t.Errorf("%d: waited %v, which is not what Retry-After asked for", c.status, waited)
			}
		})
	}
}

func TestARedirectIsNotFollowed(t *testing.T) {
	var requests int
	_, err := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		requests++
		http.Redirect(w, r, "/login", http.StatusFound)
	}).Commit(t.Context(), orders, Commit{})
	if requests != 1 || err == nil || !strings.Contains(err.Error(), "set uri") {
		t.Errorf("after %d requests: %v", requests, err)
	}
}

func TestABearerTokenThatWasReplacedIsReadAgainAndNeverShown(t *testing.T) {
	file, valid := filepath.Join(t.TempDir(), "token"), "planted-first"
	writeFile(t, file, valid+"\n")
	client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		if given := r.Header.Get("Authorization"); given != "Bearer "+valid {
			w.WriteHeader(http.StatusUnauthorized)
			fmt.Fprintf(w, `{"message": "%s has expired"}`, given)
		} else {
			fmt.Fprint(w, "{}")
		}
	}, "token=${file:"+file+"}")
	ask := func() error { _, err := client.Table(t.Context(), orders); return err }
	if err := ask(); err != nil {
		t.Fatal(err)
	}
	valid = "planted-second"
	if err := ask(); err == nil || strings.Contains(err.Error(), "planted") || !strings.Contains(err.Error(), "has not expired") {
		t.Errorf("got %v", err)
	}
	if writeFile(t, file, valid); ask() != nil {
		t.Error("the new token was not read")
	}
}

func keysJSON(id string, life time.Duration) string {
	return fmt.Sprintf(`{"AccessKeyId":%q,"AccessKeySecret":"planted-secret","SecurityToken":"planted-token","Expiration":%q}`, id, time.Now().Add(life).UTC().Format(time.RFC3339))
}

func TestKeysInAFileAreRenewedBeforeTheyLapse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		file, signed := filepath.Join(t.TempDir(), "keys"), ""
		client := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			signed = r.Header.Get("Authorization") + r.Header.Get("X-Dlf-Security-Token")
			fmt.Fprint(w, "{}")
		}, "token.provider=dlf", "dlf.region=cn-test", "dlf.token-path="+file)
		wantAfter := func(wait time.Duration, content, id string) {
			t.Helper()
			time.Sleep(wait)
			writeFile(t, file, content)
			if _, err := client.Table(t.Context(), orders); err != nil || !strings.Contains(signed, "Credential="+id+"/") || !strings.HasSuffix(signed, "planted-token") {
				t.Errorf("signed %q, want the key %s: %v", signed, id, err)
			}
		}
		wantAfter(0, keysJSON("first", 4*time.Minute), "first")
		wantAfter(time.Minute, keysJSON("second", 10*time.Minute), "first")
		wantAfter(time.Minute, `{"AccessKeySecret": "planted-half`, "first")
		wantAfter(time.Minute, keysJSON("second", 10*time.Minute), "second")
		time.Sleep(time.Hour)
		writeFile(t, file, `{"AccessKeySecret": planted}`)
		if _, err := client.Table(t.Context(), orders); err == nil || strings.Contains(err.Error(), "planted") || !strings.Contains(err.Error(), file) {
			t.Errorf("got %v", err)
		}
	})
}

func TestTheECSServiceIsAskedOnlyWhenItIsNamed(t *testing.T) {
	var (
		asked  atomic.Int32
		signed sync.Map
	)
	metadata := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		asked.Add(1)
		fmt.Fprint(w, map[string]string{"/roles/": "worker\n", "/roles/worker": keysJSON("of-the-role", time.Hour)}[r.URL.Path])
	}))
	defer metadata.Close()
	common := []string{"token.provider=dlf", "dlf.signing-algorithm=openapi", "dlf.token-ecs-metadata-url=" + metadata.URL + "/roles/", "dlf.access-key-id=static", "dlf.access-key-secret=planted-secret"}
	for _, c := range []struct {
		settings []string
		id       string
		asked    int32
	}{{nil, "static", 0}, {[]string{"dlf.token-loader=ecs"}, "of-the-role", 2}, {[]string{"dlf.token-loader=ecs", "dlf.token-ecs-role-name=worker"}, "of-the-role", 1}} {
		asked.Store(0)
		signed.Clear()
		_, err := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
			id, _, _ := strings.Cut(r.Header.Get("Authorization"), ":")
			signed.Store(id, true)
			fmt.Fprint(w, "{}")
		}, append(c.settings, common...)...).Table(t.Context(), orders)
		if _, ok := signed.Load("acs " + c.id); err != nil || !ok || asked.Load() != c.asked {
			t.Errorf("%v: asked %d times, signed as %s: %v, %v", c.settings, asked.Load(), c.id, ok, err)
		}
	}
}

func TestAWorkerOfAStoppedRunAwaitsTheChangeThatItSentAndSendsNoOther(t *testing.T) {
	folder := t.TempDir()
	p, err := permit.Open(t.Context(), store.Config{}, folder, t.Name())
	if err != nil || p.Grant(t.Context()) != nil {
		t.Fatal("no permit:", err)
	}
	var working context.Context
	requests := 0
	c := clientOf(t, func(w http.ResponseWriter, r *http.Request) {
		requests++
		_ = os.Remove(filepath.Join(folder, "permit-"+t.Name()))
		_ = permit.Act(working, func(context.Context) error { return nil }) // It notices the stop.
		if r.Context().Err() != nil {
			w.WriteHeader(http.StatusTeapot)
		}
		fmt.Fprint(w, `{"success": true}`)
	})
	err = permit.Step(t.Context(), store.Config{}, folder, t.Name(), func(ctx context.Context) error {
		return permit.Act(ctx, func(ctx context.Context) error {
			working = ctx
			if published, err := c.Commit(ctx, orders, Commit{}); !published {
				t.Errorf("the commit was abandoned, and could take effect after the stop: %v", err)
			}
			return c.DeleteTag(ctx, orders, "x")
		})
	})
	if !errors.Is(err, permit.ErrStopped) || requests != 1 {
		t.Errorf("after %d requests: %v", requests, err)
	}
}
