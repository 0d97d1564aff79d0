package netns

import (
	"net"
	"strings"
	"testing"
)

func TestOnlyLoopbackIsAccepted(t *testing.T) {
	lo := net.Interface{Name: "lo", Flags: net.FlagLoopback | net.FlagUp}
	if err := checkInterfaces([]net.Interface{lo}); err != nil {
		t.Error(err)
	}
	if err := checkInterfaces([]net.Interface{lo, {Name: "eth0"}}); err == nil || !strings.Contains(err.Error(), "eth0") {
		t.Errorf("got %v", err)
	}
}
