package rest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/lakedredge/dredge/io/internal/overlay"
	"github.com/lakedredge/dredge/io/store"
)

const (
	// ecsMetadataURL is Paimon's default. It is asked only under dlf.token-loader=ecs.
	ecsMetadataURL = "http://100.100.100.200/latest/meta-data/Ram/security-credentials/"
	ecsTimeout     = 10 * time.Second
	maxKeysBytes   = 64 << 10
	// longestReuse is how soon a secret is noticed that was replaced while the old one still works.
	longestReuse = 10 * time.Minute
)

// credentials keeps the client's identity fresh. A bearer token is the Secret of its keys.
type credentials struct {
	settings map[string]string

	lock    *semaphore.Weighted // It guards the rest, and a caller can stop waiting for it.
	keys    Keys
	renewAt time.Time
}

// get returns the keys to use. If the server has just rejected some, they are loaded again.
func (c *credentials) get(ctx context.Context, rejected *Keys) (Keys, error) {
	if err := c.lock.Acquire(ctx, 1); err != nil {
		return Keys{}, err
	}
	defer c.lock.Release(1)
	now := time.Now()
	if now.Before(c.renewAt) && (rejected == nil || *rejected != c.keys) {
		return c.keys, nil
	}
	keys, err := c.load(ctx)
	wait := longestReuse
	if err != nil && now.Before(c.keys.Expiration) {
		keys, wait = c.keys, time.Second // The old ones still work.
	} else if err != nil {
		return Keys{}, err
	}
	if !keys.Expiration.IsZero() {
		wait = min(wait, keys.Expiration.Sub(now)/2)
	}
	overlay.Hide(map[string]string{keyAccessID: keys.ID, keyAccessSecret: keys.Secret, keySecurityToken: keys.SecurityToken}, keys.Expiration)
	c.keys, c.renewAt = keys, now.Add(wait)
	return keys, nil
}

func resolve(ctx context.Context, settings map[string]string, key string) (string, error) {
	value, err := store.Config{Settings: settings}.Resolve(ctx, settings[key])
	if err != nil && ctx.Err() == nil {
		return "", newError(store.ErrDenied, "setting %s: %v", key, err)
	}
	return strings.TrimSpace(value), err
}

func (c *credentials) load(ctx context.Context) (keys Keys, err error) {
	switch provider, loader := providerOf(c.settings), loaderOf(c.settings); {
	case provider == "":
		return keys, nil
	case provider == providerBearer:
		keys.Secret, err = resolve(ctx, c.settings, keyToken)
		return keys, err
	case loader == loaderECS:
		return c.askECS(ctx)
	case loader == loaderFile:
		return readKeys(c.settings[keyTokenPath])
	}
	var errs [3]error
	keys.ID, errs[0] = resolve(ctx, c.settings, keyAccessID)
	keys.Secret, errs[1] = resolve(ctx, c.settings, keyAccessSecret)
	keys.SecurityToken, errs[2] = resolve(ctx, c.settings, keySecurityToken)
	return keys, cmp.Or(errs[:]...)
}

// readKeys takes a file that does not parse for one that is being replaced, so it is tried again.
func readKeys(path string) (Keys, error) {
	file, err := os.Open(path)
	if err != nil {
		return Keys{}, newError(store.ErrDenied, "%s: %v", keyTokenPath, err)
	}
	defer func() { _ = file.Close() }()
	data, err := io.ReadAll(io.LimitReader(file, maxKeysBytes))
	keys, parseErr := parseKeys(data)
	if err := cmp.Or(err, parseErr); err != nil {
		return Keys{}, newError(store.ErrUnavailable, "%s %q: %v", keyTokenPath, path, err)
	}
	return keys, nil
}

// parseKeys does not pass on the decoder's error, which can quote a secret.
func parseKeys(data []byte) (keys Keys, _ error) {
	if json.Unmarshal(data, &keys) != nil || keys.ID == "" || keys.Secret == "" {
		return Keys{}, errors.New("it is not JSON with AccessKeyId, AccessKeySecret, and any SecurityToken and Expiration")
	}
	return keys, nil
}

func (c *credentials) askECS(ctx context.Context) (keys Keys, err error) {
	bounded, cancel := context.WithTimeout(ctx, ecsTimeout)
	defer cancel()
	base, role := strings.TrimSuffix(cmp.Or(c.settings[keyMetadataURL], ecsMetadataURL), "/")+"/", []byte(c.settings[keyRoleName])
	if len(role) == 0 {
		role, err = getMetadata(bounded, base)
	}
	var data []byte
	if err == nil {
		data, err = getMetadata(bounded, base+strings.TrimSpace(string(role)))
	}
	if err == nil {
		keys, err = parseKeys(data)
	}
	if err != nil {
		return keys, cmp.Or[error](ctx.Err(), newError(store.ErrUnavailable, "the ECS metadata service gave no keys (%s); attach a RAM role to the instance, or check %s", brief(err), keyRoleName))
	}
	return keys, nil
}

// getMetadata goes through no proxy, since the service belongs to this machine.
func getMetadata(ctx context.Context, address string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return nil, err
	}
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	if resp.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("it answered %d", resp.StatusCode)
	}
	return io.ReadAll(io.LimitReader(resp.Body, maxKeysBytes))
}
