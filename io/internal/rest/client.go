// Package rest is a client for Paimon's REST catalog: its config call, paging, retries,
// and authentication by a bearer token or by DLF's signatures.
package rest

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"

	"github.com/lakedredge/dredge/internal/runstate"
	"github.com/lakedredge/dredge/internal/waits"
	"github.com/lakedredge/dredge/io/internal/overlay"
	"github.com/lakedredge/dredge/io/store"
)

const (
	requestTimeout = time.Minute
	dialTimeout    = 10 * time.Second
	maxReplyBytes  = 128 << 20
	// Without Retry-After, a call waits 3 to 6 s in all for a server that fails, and 20 to 45 s
	// for one that throttles.
	firstWait        = 100 * time.Millisecond
	maxDoublings     = 7
	maxAttempts      = 7
	maxThrottled     = 10
	longestRetryWait = time.Minute
)

// Client is safe for concurrent use.
type Client struct {
	settings    map[string]string
	credentials credentials
	http        *http.Client

	connecting *semaphore.Weighted
	connected  atomic.Pointer[session]
}

// session is what the settings and the config call come to.
type session struct {
	base    *url.URL
	sign    Signer // nil but for DLF
	headers map[string]string
	config  Config
	prefix  string
}

// Config is the server's: the client's own settings rank between the two.
type Config struct {
	Defaults  map[string]string `json:"defaults"`
	Overrides map[string]string `json:"overrides"`
}

// New makes no request. The settings must have passed [Validate].
func New(settings map[string]string) *Client {
	transport := &http.Transport{
		Proxy: http.ProxyFromEnvironment, DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout: dialTimeout, IdleConnTimeout: 30 * time.Second, MaxIdleConnsPerHost: 64,
	}
	return &Client{
		settings: settings, credentials: credentials{settings: settings, lock: semaphore.NewWeighted(1)}, connecting: semaphore.NewWeighted(1),
		// A redirect would carry our headers to another host, and turn a commit into a GET.
		http: &http.Client{Transport: transport, Timeout: requestTimeout, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }},
	}
}

// Close closes the idle connections. The client goes on working.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Config returns the answer to the config call, which is made once.
func (c *Client) Config(ctx context.Context) (Config, error) {
	s, err := c.connect(ctx)
	if err != nil {
		return Config{}, err
	}
	return s.config, nil
}

// Option returns a setting as the client and the server together have it.
func (c *Client) Option(ctx context.Context, key string) (string, error) {
	config, err := c.Config(ctx)
	own, ownErr := resolve(ctx, c.settings, key)
	return cmp.Or(config.Overrides[key], own, config.Defaults[key]), cmp.Or(err, ownErr)
}

// Host returns the server's name, or "" if the setting gives none. It does not call the server.
func (c *Client) Host(ctx context.Context) string {
	var base *url.URL
	if s := c.connected.Load(); s != nil {
		base = s.base
	} else if uri, err := resolve(ctx, c.settings, keyURI); err != nil {
		return ""
	} else if base, err = parseURI(uri); err != nil {
		return ""
	}
	return strings.TrimSuffix(strings.ToLower(base.Hostname()), ".")
}

func (c *Client) connect(ctx context.Context) (*session, error) {
	if s := c.connected.Load(); s != nil {
		return s, nil
	} else if err := c.connecting.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	defer c.connecting.Release(1)
	if s := c.connected.Load(); s != nil {
		return s, nil
	}
	own := map[string]string{}
	for key := range c.settings {
		if key == keyURI || key == keyWarehouse || key == keyPrefix || strings.HasPrefix(key, headerPrefix) {
			var err error
			if own[key], err = resolve(ctx, c.settings, key); err != nil {
				return nil, err
			}
		}
	}
	s, err := c.askConfig(ctx, own)
	if err == nil {
		c.connected.Store(s)
	}
	return s, err
}

// askConfig takes only a prefix and headers from the server. It can neither send us
// elsewhere, nor name a variable or a file of ours.
func (c *Client) askConfig(ctx context.Context, own map[string]string) (s *session, err error) {
	s = &session{headers: headersOf(own)}
	if s.base, err = parseURI(own[keyURI]); err == nil && providerOf(c.settings) == providerDLF {
		s.sign, err = signerOf(c.settings, own[keyURI])
	}
	if err != nil {
		return nil, err
	}
	r := Request{Method: http.MethodGet, Path: "/v1/config"}
	if own[keyWarehouse] != "" {
		r.Query = map[string]string{keyWarehouse: own[keyWarehouse]}
	}
	if err := c.send(ctx, s, r, &s.config); err != nil {
		if Status(err) == http.StatusNotFound || Status(err) == http.StatusBadRequest {
			err = fmt.Errorf("%w; check the setting uri, and that the warehouse %q is a name that the server knows", err, own[keyWarehouse])
		}
		// Its status must not pass for the answer to the call that had to wait for it.
		cause, _ := errors.AsType[*Error](err)
		if cause == nil {
			return nil, err
		}
		return nil, newError(cause.class, "connect to the REST catalog at %s: %v", s.base, err)
	}
	overlay.Hide(s.config.Defaults, time.Time{})
	overlay.Hide(s.config.Overrides, time.Time{})
	s.headers = headersOf(s.config.Defaults, own, s.config.Overrides)
	s.prefix = "/v1"
	if prefix := cmp.Or(s.config.Overrides[keyPrefix], own[keyPrefix], s.config.Defaults[keyPrefix]); prefix != "" {
		s.prefix += "/" + Escape(prefix)
	}
	return s, nil
}

// headersOf lets later settings replace earlier ones.
func headersOf(ranked ...map[string]string) map[string]string {
	headers := map[string]string{"user-agent": "dredge"}
	for _, settings := range ranked {
		for key, value := range settings {
			if name, ok := strings.CutPrefix(key, headerPrefix); ok {
				headers[strings.ToLower(name)] = value
			}
		}
	}
	return headers
}

// call sends a request whose Path follows the prefix. What says what it is for, in an error.
func (c *Client) call(ctx context.Context, what string, r Request, body, reply any) error {
	s, err := c.connect(ctx)
	if err != nil {
		return err
	}
	if r.Path = s.prefix + r.Path; body != nil {
		r.Body, err = json.Marshal(body)
	}
	if err == nil {
		err = c.send(ctx, s, r, reply)
	}
	if err != nil {
		return fmt.Errorf("%s in the REST catalog at %s: %w", what, s.base, err)
	}
	return nil
}

// send repeats a GET after any failure that may pass, and a change only if the server has
// said that it did not make it. So an error other than [store.ErrUnavailable], or the
// end of the context, means that nothing was changed.
func (c *Client) send(ctx context.Context, s *session, r Request, reply any) error {
	for attempt, failures := 1, 0; ; attempt++ {
		keys, err := c.credentials.get(ctx, nil)
		sent := err == nil
		if sent && r.Method == http.MethodGet {
			err = c.sendOnce(ctx, s, r, keys, reply)
		} else if sent {
			err = runstate.Change(ctx, func(ctx context.Context) error { return c.sendOnce(ctx, s, r, keys, reply) })
		}
		e, ok := errors.AsType[*Error](err)
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return ctx.Err()
		case !ok || attempt == maxThrottled:
			return err
		case e.Status == http.StatusUnauthorized || e.Status == http.StatusForbidden:
			// A secret may have been replaced since it was read.
			if fresh, loadErr := c.credentials.get(ctx, &keys); loadErr != nil || fresh == keys {
				return err
			}
			continue
		case errors.Is(err, store.ErrThrottled):
		case !errors.Is(err, store.ErrUnavailable) || sent && r.Method != http.MethodGet:
			return err
		default:
			if failures++; failures == maxAttempts {
				return err
			}
		}
		wait := firstWait << min(attempt-1, maxDoublings)
		if err := waits.Sleep(ctx, max(wait-rand.N(wait/2), min(e.retryAfter, longestRetryWait))); err != nil {
			return err
		}
	}
}

func (c *Client) sendOnce(ctx context.Context, s *session, r Request, keys Keys, reply any) error {
	address := s.base.String() + r.Path
	if len(r.Query) > 0 {
		address += "?" + queryText(r.Query, Escape)
	}
	req, err := http.NewRequestWithContext(ctx, r.Method, address, bytes.NewReader(r.Body))
	if err != nil {
		return newError(nil, "%s", brief(err))
	}
	headers := maps.Clone(s.headers)
	if r.Time, r.Nonce = time.Now(), uuid.NewString(); s.sign != nil {
		maps.Copy(headers, s.sign(r, keys))
	} else if keys.Secret != "" {
		headers["authorization"] = "Bearer " + keys.Secret
	}
	if len(r.Body) > 0 {
		headers["content-type"] = jsonType
	}
	for name, value := range headers {
		req.Header.Set(name, value)
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return transportError(err)
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxReplyBytes))
	switch {
	case resp.StatusCode/100 != 2:
		return replyError(resp, body, providerOf(c.settings))
	case err != nil:
		return transportError(err)
	case reply == nil:
		return nil
	case !bytes.HasPrefix(bytes.TrimSpace(body), []byte("{")) || json.Unmarshal(body, reply) != nil:
		// Neither the body nor the decoder's error is shown, as a reply can hold keys.
		return newError(store.ErrUnavailable, "the reply is not the JSON of Paimon's REST API; check the setting uri")
	}
	return nil
}
