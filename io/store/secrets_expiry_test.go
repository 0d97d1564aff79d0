package store

import (
	"fmt"
	"testing"
	"time"

	"github.com/lakedredge/dredge/io/internal/overlay"
)

func TestTokensThatHaveExpiredLeaveTheVault(t *testing.T) {
	hideToken := func(token string, expires time.Time) {
		overlay.Hide(map[string]string{"s3.session.token": token}, expires)
	}
	size := func() int {
		vault.RLock()
		defer vault.RUnlock()
		return len(vault.hidden)
	}
	longAgo, before := time.Now().Add(-time.Hour), size()
	Protect("also-the-users-own")
	hideToken("also-the-users-own", longAgo)
	hideToken("one-that-was-renewed", longAgo)
	hideToken("one-that-was-renewed", time.Now().Add(time.Hour))
	hideToken("one-that-just-lapsed", time.Now().Add(-time.Minute))
	for i := range 10*before + 5000 {
		hideToken(fmt.Sprint("lapsed-token-", i), longAgo)
	}
	if size() > 2*before+1000 {
		t.Errorf("the vault grew from %d to %d", before, size())
	}
	if got := Redact("also-the-users-own one-that-was-renewed one-that-just-lapsed"); got != "*** *** ***" {
		t.Errorf("got %q", got)
	}
}
