package sidecar

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/credentials"
	"example.com/halfway/internal/agent"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestTheMostEntriesAndMistakes(t *testing.T) {
	full := Parse("f", strings.Repeat("[[expose]]\n", 10_000))
	assert.OK(t, full.Err())
	assert.Equal(t, "entries", len(full.Entries), 10_000)
	for _, mistakes := range []int{20, 21} {
		text := fmt.Sprint(Parse("f", strings.Repeat("[other]\n", mistakes)).Err())
		assert.Equal(t, "mistakes named", strings.Count(text, "unknown section"), 20)
		assert.Equal(t, "there are more", strings.HasSuffix(text, "and more"), mistakes > 20)
	}
}

func TestAnEntryIsRetriedEveryFewSeconds(t *testing.T) {
	// Outside the bubble, since it keeps dialling a port on loopback at which nothing listens.
	session := assert.Must(agent.Connect(credentials.Credentials{Secret: "Endpoint=sb://" + testbed.FreeAddress(t) + ";SharedAccessKeyName=k;SharedAccessKey=s"}, nil))(t)
	defer session.Close()
	synctest.Test(t, func(t *testing.T) {
		last, longest := time.Now(), time.Duration(0)
		e := newEntry(Spec{Start: func(context.Context, *agent.Session) (Instance, error) {
			last, longest = time.Now(), max(longest, time.Since(last))
			return nil, errors.New("not yet")
		}}, session, func(Event) {})
		time.AfterFunc(time.Hour, e.retire)
		e.run(func() {}, nil)
		if longest = max(longest, time.Since(last)); longest < 5*time.Second || longest > 10*time.Second {
			t.Errorf("the longest pause was %s", longest)
		}
	})
}
