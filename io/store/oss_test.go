package store_test

import (
	"bytes"
	"errors"
	"net/http"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
	"github.com/lakedredge/dredge/internal/testkit/storetest/fakes3"
	"github.com/lakedredge/dredge/io/store"
)

func TestOSSWithVersioningReplacesNoFileAndFailsTheProbe(t *testing.T) {
	server := fakes3.Start(t)
	server.SetRecovery(store.Recovery{Kind: store.RecoveryVersioning})
	config, root := server.ActAsOSS()
	st, ctx, path := storetest.Open(t, config), t.Context(), root+"/file"
	check(t, st.WriteFile(ctx, path, []byte("first"), store.IfAbsent))
	wantIs(t, st.WriteFile(ctx, path, []byte("second"), store.IfAbsent), store.ErrExists)
	w, err := st.Create(ctx, path)
	check(t, err)
	_, err = w.Write(bytes.Repeat([]byte("large"), 2<<20))
	check(t, err)
	wantIs(t, w.Commit(), store.ErrExists)
	if data, err := st.ReadFile(ctx, path, 100); string(data) != "first" {
		t.Errorf("the file has %q, %v", data, err)
	}
	err = store.ProbeCreate(ctx, st, root)
	wantIs(t, err, errors.ErrUnsupported)
	wantFailure(t, err, "versioning is enabled or suspended")

}

func TestOSSWithVersioningRestoresADeletedFileAndReplacesNone(t *testing.T) {
	server := fakes3.Start(t)
	server.SetRecovery(store.Recovery{Kind: store.RecoveryVersioning})
	config, root := server.ActAsOSS()
	st, ctx, path := storetest.Open(t, config), t.Context(), root+"/file"
	if recovery, err := st.Recovery(ctx, root); err != nil || recovery.Kind != store.RecoveryVersioning {
		t.Errorf("the recovery is %v, %v", recovery, err)
	}
	check(t, st.WriteFile(ctx, path, []byte("first"), store.IfAbsent))
	entry, err := st.Stat(ctx, path)
	check(t, err)
	first := store.Target{Path: path, Version: entry.Version}
	check(t, st.WriteFile(ctx, path, []byte("second"), store.Overwrite))
	wantIs(t, st.Restore(ctx, first), store.ErrExists)
	check(t, store.Remove(ctx, st, path))
	check(t, st.Restore(ctx, first))
	if data, err := st.ReadFile(ctx, path, 100); string(data) != "first" {
		t.Errorf("the file has %q, %v", data, err)
	}
}

func TestOSSThatPassedTheProbeIsNotAskedBeforeEachWrite(t *testing.T) {
	server := fakes3.Start(t)
	config, root := server.ActAsOSS()
	st := storetest.Open(t, config)
	check(t, store.ProbeCreate(t.Context(), st, root))
	server.ResetCounts()
	check(t, st.WriteFile(t.Context(), root+"/file", nil, store.IfAbsent))
	wantIs(t, st.WriteFile(t.Context(), root+"/file", nil, store.IfAbsent), store.ErrExists)
	if counts := server.Counts(); counts[storetest.StatRequest] > 0 {
		t.Errorf("the requests were %v", counts)
	}
}

func TestALapsedOSSTokenSaysWhatToDo(t *testing.T) {
	server := fakes3.Start(t)
	config, root := server.ActAsOSS()
	server.Inject(func(storetest.Request) *storetest.Fault {
		return &storetest.Fault{Status: http.StatusForbidden, Code: "SecurityTokenExpired"}
	})
	_, err := storetest.Open(t, config).List(t.Context(), store.ListRequest{Dir: root})
	wantIs(t, err, store.ErrDenied)
	wantFailure(t, err, "give new temporary keys")
}
