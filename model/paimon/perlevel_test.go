package paimon_test

import (
	"maps"
	"testing"

	"github.com/lakedredge/dredge/model/paimon"
)

func TestPerLevelOptions(t *testing.T) {
	want := map[int32]string{0: "lz4", 5: "truncate(8)"}
	for _, o := range []paimon.Options{
		{"key": "0:lz4,5:truncate(8)", "key.3": "ignored"}, {"key": ` '0:lz4' , 5 : "truncate(8)"`}, {"key.0": "lz4", "key.5": "truncate(8)"},
	} {
		if got, err := o.PerLevel("key"); err != nil || !maps.Equal(got, want) {
			t.Errorf("%v gave %v, %v", o, got, err)
		}
	}
	for _, text := range []string{"lz4", "top:lz4", "0:"} {
		if got, err := (paimon.Options{"key": text}).PerLevel("key"); err == nil {
			t.Errorf("%q gave %v", text, got)
		}
	}
}
