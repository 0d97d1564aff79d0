package store

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"cloud.google.com/go/storage"
	"google.golang.org/api/option"
)

func TestGCSSendsAStalledPartAgain(t *testing.T) {
	parts := 0
	inMemory := dateRecorder(func(req *http.Request) (*http.Response, error) {
		_, err := io.Copy(io.Discard, req.Body)
		reply := httptest.NewRecorder()
		if req.URL.Path != "/session" {
			reply.Header().Set("Location", "http://127.0.0.1/session")
		} else if parts++; parts == 1 {
			time.Sleep(requestTimeout)
			reply.WriteHeader(http.StatusGatewayTimeout)
		} else if parts == 2 {
			reply.Header().Set("X-Http-Status-Code-Override", "308")
		}
		_, _ = reply.WriteString("{}") // It is in memory.
		return reply.Result(), err
	})
	client, err := storage.NewClient(t.Context(), option.WithHTTPClient(&http.Client{Transport: inMemory}),
		option.WithoutAuthentication(), option.WithEndpoint("http://127.0.0.1/storage/v1/"))
	if err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(t *testing.T) {
		g := &gcs{client: client, session: session{limiter: newLimiter(0)}}
		u, err := g.startUpload(t.Context(), object{"lake", "large"})
		if err == nil {
			err = u.add(make([]byte, partSize+1))
		}
		if err == nil {
			err = u.finish()
		}
		if err != nil || parts != 3 {
			t.Errorf("got %v after %d requests for two parts", err, parts)
		}
	})
}
