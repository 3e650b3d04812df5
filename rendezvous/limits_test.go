package rendezvous

import (
	"fmt"
	"iter"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/directory"
	"example.com/halfway/internal/directory/directorytest"
	"example.com/halfway/internal/keys"
	"example.com/halfway/internal/names"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/internal/wire"
)

func count[T any](records iter.Seq2[string, T]) (n int) {
	for range records {
		n++
	}
	return n
}

func TestWhatIsKeptOfListenersThatHaveGone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		d := directorytest.New(t)
		s := assert.Must(Start(t.Context(), Config{Directory: d, Keys: keys.New(d), Log: slog.New(slog.DiscardHandler)}))(t)
		defer s.Close()
		assert.OK(t, d.Update(t.Context(), func(tx *directory.Tx) error {
			for namespace, lost := range map[string]int{"greedy": 100_000 + 1, "neighbour": 1} {
				for i := range lost {
					endpoint := Endpoint{Namespace: namespace, Path: names.MustParse(fmt.Sprint(i % 1000)), Kind: wire.KindStream}
					if listenerTable.Put(tx, listenerKey(endpoint.key(), fmt.Sprint(i)), Listener{Lost: time.Now()}); i < 1000 {
						endpointTable.Put(tx, endpoint.key(), endpoint)
					}
				}
			}
			for i := range 10_000 + 1 {
				departureTable.Put(tx, fmt.Sprint("greedy/gone", i), Departure{LastSeen: time.Now()})
			}
			for path, days := range map[string]int{"recent": 29, "old": 31} {
				departureTable.Put(tx, "neighbour/"+path, Departure{LastSeen: time.Now().AddDate(0, 0, -days)})
			}
			return nil
		}))
		time.Sleep(sweepInterval)
		synctest.Wait()
		for namespace, want := range map[string][2]int{"greedy": {100_000, 10_000}, "neighbour": {1, 1}} {
			got := [2]int{count(listenerTable.All(d.State(), namespace+"/")), count(s.Departures(namespace))}
			assert.Equal(t, "the lost and departed listeners of "+namespace, got, want)
		}
	})
}
