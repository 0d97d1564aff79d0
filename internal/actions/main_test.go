package actions_test

import (
	"os"
	"testing"

	"github.com/lakedredge/dredge/internal/testkit/storetest"
)

func TestMain(m *testing.M) { os.Exit(storetest.RunInMemory(m)) }
