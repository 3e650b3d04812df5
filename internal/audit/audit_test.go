package audit_test

import (
	"context"
	"fmt"
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/audit"
	"example.com/halfway/internal/fault"
)

func TestAFloodIsCountedAndHidesNothingElse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out strings.Builder
		counted := 0
		log := audit.New(slog.NewTextHandler(&out, nil), func(fault.Code) { counted++ })
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go log.Run(ctx)
		logger := log.Logger()
		for i := range 1000 {
			logger.Info("stranger", "from", fmt.Sprintf("10.0.%d.%d:1", i/256, i%256), "path", strings.Repeat("x", 5000), "error", fault.Unauthorized)
		}
		logger.Info("insider", "key", "ann", "error", fault.Forbidden)
		logger.Info("key created", "key", "ann")
		time.Sleep(audit.Window)
		synctest.Wait()
		logger.Info("later", "from", "10.0.0.1:1", "error", fault.Expired)

		for text, want := range map[string]int{"stranger": audit.MaxRefusals, "insider": 1, "key created": 1, "later": 1, "count=700": 1} {
			if got := strings.Count(out.String(), text); got != want {
				t.Errorf("%q was logged %d times, want %d", text, got, want)
			}
		}
		if counted != 1002 || out.Len() > 200<<10 {
			t.Errorf("counted %d refusals and wrote %d bytes", counted, out.Len())
		}
	})
}
