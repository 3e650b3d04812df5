package heap

import (
	"runtime"
	"runtime/metrics"
	"testing"
	"testing/synctest"
	"time"
)

func TestOnlyALargeHeapIsCollectedSooner(t *testing.T) {
	t.Setenv("GOGC", "")
	synctest.Test(t, func(t *testing.T) {
		go Pace(t.Context())
		for _, step := range []struct{ held, percent uint64 }{{2 * largeBytes, largePercent}, {1, 100}} {
			held := make([]byte, step.held)
			runtime.GC()
			time.Sleep(2 * interval)
			setting := []metrics.Sample{{Name: "/gc/gogc:percent"}}
			if metrics.Read(setting); setting[0].Value.Uint64() != step.percent {
				t.Errorf("with %d bytes held, GOGC is %d", step.held, setting[0].Value.Uint64())
			}
			runtime.KeepAlive(held)
		}
	})
}
