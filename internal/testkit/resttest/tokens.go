package resttest

import (
	"crypto/rand"
	"maps"
	"net/http"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
)

// TokenSecret starts each secret that [Tokens] gives.
const TokenSecret = "resttest-secret-"

// Tokens gives temporary keys for a fake S3, which rejects any that have lapsed.
type Tokens struct {
	// Issued and Rejected count tokens, and requests that came with one that had lapsed.
	Issued, Rejected atomic.Int64

	settings map[string]string
	life     time.Duration
	expiries sync.Map
}

// NewTokens takes the server's hook. Requests with the server's own keys, and so with no token, still pass.
func NewTokens(s3 *storetest.Front, life time.Duration) *Tokens {
	t := &Tokens{settings: s3.Config.Settings, life: life}
	s3.Inject(t.Check)
	return t
}

// Check is the hook, for a test that has one of its own.
func (t *Tokens) Check(r storetest.Request) *storetest.Fault {
	token := r.HTTP.Header.Get("X-Amz-Security-Token")
	if expires, known := t.expiries.Load(token); token == "" || known && time.Now().Before(expires.(time.Time)) {
		return nil
	}
	t.Rejected.Add(1)
	return &storetest.Fault{Status: http.StatusBadRequest, Code: "ExpiredToken", Message: "this has expired: " + token}
}

// Issue is for [Config.Tokens].
func (t *Tokens) Issue() (map[string]string, time.Time) {
	t.Issued.Add(1)
	settings, token, expires := maps.Clone(t.settings), TokenSecret+rand.Text(), time.Now().Add(t.life)
	settings["s3.access-key"], settings["s3.secret-key"], settings["s3.session.token"] = rand.Text(), TokenSecret+rand.Text(), token
	t.expiries.Store(token, expires)
	return settings, expires
}

// Lapse ends all tokens before their time, as a store's clock does that is ahead of ours.
func (t *Tokens) Lapse() { t.expiries.Clear() }
