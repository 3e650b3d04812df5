package listener_test

import (
	"os"
	"testing"

	"example.com/halfway/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.WithNode(m.Run)) }
