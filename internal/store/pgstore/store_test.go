package pgstore

import (
	"bytes"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/store/storetest"
)

func open(tb testing.TB, url string, options Options) *Store {
	tb.Helper()
	s, err := Open(tb.Context(), url, options)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { s.Close() })
	return s
}

func put(tb testing.TB, s *Store, key string, value []byte) error {
	var batch store.Batch
	batch.Put([]byte(key), value)
	return s.Commit(tb.Context(), &batch)
}

func TestConformance(t *testing.T) {
	t.Parallel()
	// Defaults that the engine must override.
	server := pgtest.Start(t, "default_transaction_isolation=serializable", "bytea_output=escape")
	storetest.Run(t, func(t *testing.T) storetest.Opener {
		url := server.NewDatabase() + "&default_query_exec_mode=simple_protocol&statement_cache_capacity=0"
		return func() (store.Store, error) { return Open(t.Context(), url, Options{}) }
	})
}

func TestOpening(t *testing.T) {
	t.Parallel()
	server := pgtest.Start(t, "synchronous_commit=off")

	t.Run("NodesStartTogether", func(t *testing.T) {
		url := server.NewDatabase()
		var nodes errgroup.Group
		for range 8 {
			nodes.Go(func() error {
				s, err := Open(t.Context(), url, Options{})
				if err != nil {
					return err
				}
				return s.Close()
			})
		}
		if err := nodes.Wait(); err != nil {
			t.Fatal(err)
		}
	})

	t.Run("CommitsAreSyncedWhateverTheServerSays", func(t *testing.T) {
		var setting string
		err := open(t, server.NewDatabase(), Options{}).pool.QueryRow(t.Context(), "SHOW synchronous_commit").Scan(&setting)
		if err != nil || setting != "on" {
			t.Fatalf("synchronous_commit = %q, %v", setting, err)
		}
	})

	t.Run("ASharedSessionIsNamed", func(t *testing.T) {
		s := open(t, server.NewDatabase(), Options{})
		if _, err := s.pool.Exec(t.Context(), "DEALLOCATE ALL"); err != nil { // as if a pooler had swapped it
			t.Fatal(err)
		}
		if err := put(t, s, "k", nil); !strings.Contains(fmt.Sprint(err), "session mode") {
			t.Fatal(err)
		}
	})

	t.Run("NewerSchemaIsRefused", func(t *testing.T) {
		url := server.NewDatabase()
		open(t, url, Options{})
		if err := pgtest.Exec(url, "INSERT INTO halfway_schema VALUES (1000)"); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(t.Context(), url, Options{}); !errors.Is(err, fault.Invalid) || !strings.Contains(err.Error(), "newer Halfway") {
			t.Fatal(err)
		}
	})

	t.Run("MistakesAreNamedWithoutThePassword", func(t *testing.T) {
		_, port, _ := strings.Cut(server.Address, ":")
		for url, want := range map[string]string{
			"postgres://halfway:hunter2@ADDRESS/postgres":                   "password authentication failed",
			"postgres://halfway@ADDRESS/postgres?password=hunter2":          "password authentication failed",
			"postgres://halfway:hunter2@ADDRESS/postgres?sslmode=sometimes": "cannot use",
			"postgres://halfway:hunter2%@ADDRESS/postgres":                  "cannot use",
			"postgres://halfway:a/hunter2@ADDRESS/postgres":                 "cannot use",
			"postgres://halfway:a@hunter2@ADDRESS/postgres":                 "", // either reading is refused
			"postgres://localhost:" + port + "/hunter2@ADDRESS/postgres":    "cannot use",
			server.URL("absent"): `"absent" does not exist`,
		} {
			var log bytes.Buffer
			_, err := Open(t.Context(), strings.Replace(url, "ADDRESS", server.Address, 1), Options{Logger: slog.New(slog.NewTextHandler(&log, nil))})
			said := fmt.Sprint(err, &log)
			if !errors.Is(err, fault.Invalid) || !strings.Contains(said, want) || strings.Contains(said, "hunter2") || strings.Contains(said, server.Password) {
				t.Errorf("%s: %s", url, said)
			}
		}
	})
}

// BenchmarkQueue is the broker's load: each fenced commit appends messages and
// deletes as many of the oldest. One operation is one message.
func BenchmarkQueue(b *testing.B) {
	server := pgtest.Start(b)
	body := make([]byte, 1024)
	_, _ = rand.NewChaCha8([32]byte{}).Read(body)
	for _, size := range []int{1, 64, 1000} {
		b.Run(fmt.Sprint(size), func(b *testing.B) {
			s := open(b, server.NewDatabase(), Options{})
			if err := put(b, s, "epoch", []byte("1")); err != nil {
				b.Fatal(err)
			}
			var batch store.Batch
			for i := 0; b.Loop(); i++ {
				batch.Put(fmt.Appendf(nil, "m%012d", i), body)
				batch.Delete(fmt.Appendf(nil, "m%012d", i-size))
				if (i+1)%size == 0 {
					batch.Fence([]byte("epoch"), []byte("1"))
					if err := s.Commit(b.Context(), &batch); err != nil {
						b.Fatal(err)
					}
					batch.Reset()
				}
			}
		})
	}
}
