package engine

import (
	"errors"
	"strings"
	"testing"

	"example.com/halfway/internal/fault"
	"example.com/halfway/internal/store"
)

func TestAHalfRestoredStoreOpensOnlyToBeRestored(t *testing.T) {
	config := Config{DataDir: t.TempDir()}
	for range 2 {
		s, err := OpenToRestore(t.Context(), config)
		if err != nil {
			t.Fatal(err)
		}
		var batch store.Batch
		batch.Put([]byte(store.RestoringKey), []byte("mark"))
		if err := errors.Join(s.Commit(t.Context(), &batch), s.Close()); err != nil {
			t.Fatal(err)
		}
		if _, err := Open(t.Context(), config); err == nil || !strings.Contains(err.Error(), "has not finished") {
			t.Fatal(err)
		}
	}
}

func TestAnotherKindOfURLIsRefusedUnquoted(t *testing.T) {
	for _, url := range []string{"mysql://u:hunter2@localhost/db", "host=localhost password=hunter2", "postgres"} {
		if _, err := Open(t.Context(), Config{URL: url}); !errors.Is(err, fault.Invalid) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: %v", url, err)
		}
	}
}
