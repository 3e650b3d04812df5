package wait_test

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/internal/wait"
)

func TestWaitsEndWithTheirContext(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, cancel := context.WithTimeout(t.Context(), 4500*time.Millisecond)
		defer cancel()
		began, ticks := time.Now(), 0
		assert.Equal(t, "a sleep in time", wait.Sleep(ctx, time.Second), true)
		for range wait.Every(ctx, time.Second) {
			ticks++
		}
		assert.Equal(t, "a sleep too late", wait.Sleep(ctx, time.Hour), false)
		assert.Equal(t, "the ticks", ticks, 3)
		assert.Equal(t, "the time taken", time.Since(began), 4500*time.Millisecond)
	})
}

func TestNudgesMerge(t *testing.T) {
	tokens := make(chan struct{}, 1)
	wait.Nudge(tokens)
	wait.Nudge(tokens)
	assert.Equal(t, "the tokens", len(tokens), 1)
}
