package inspect

import (
	"bytes"
	"compress/gzip"
	"context"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"example.com/halfway/internal/httplink"
	"example.com/halfway/internal/testbed/assert"
)

// mute is a target that never answers.
type mute struct{}

func (mute) RoundTrip(ctx context.Context, _ *httplink.Request) (*httplink.Response, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func TestExchangesAndReplaysAreBounded(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := NewRecorder(DefaultMemory)
		r.Wrap(mute{})
		for range 1000 {
			r.begin(&httplink.Request{Method: http.MethodGet, URI: "/", Header: http.Header{}}, 0)
		}
		began := time.Now()
		replay := assert.Must(r.Replay(t.Context(), 1))(t)
		assert.Equal(t, "the wait", time.Since(began), time.Minute)
		assert.Equal(t, "the replay failed", replay.Error != "", true)
		kept := r.List().Exchanges
		assert.Equal(t, "the oldest that is kept", [2]int64{int64(len(kept)), kept[len(kept)-1].ID}, [2]int64{1000, 2})
	})
}

func TestACompressedBodyIsShownInPart(t *testing.T) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	assert.Must(packer.Write(bytes.Repeat([]byte("x"), 5<<20)))(t)
	assert.OK(t, packer.Close())
	assert.Equal(t, "what is shown", len(capture{header: http.Header{"Content-Encoding": {"gzip"}}, kept: packed.Bytes()}.message().Text), 4<<20)
}
