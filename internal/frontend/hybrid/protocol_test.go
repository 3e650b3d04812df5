package hybrid

import (
	"encoding/json"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"golang.org/x/net/http/httpguts"
)

const looseResponse = `{"response":{"statusCode":"201","responseHeaders":` +
	`{"x-n":7,"set-cookie":["a=1","b=2"],"x-none":null,"transfer-encoding":"chunked","x-split":"a\r\nb: c","bad name":"x","halfway-error":"forged"}}}`

func TestResponsesAreReadLoosely(t *testing.T) {
	var message fromListener
	if err := json.Unmarshal([]byte(looseResponse), &message); err != nil {
		t.Fatal(err)
	}
	response, err := message.Response.response()
	if err != nil || response.StatusCode != http.StatusCreated {
		t.Fatal(response, err)
	}
	if diff := cmp.Diff(http.Header{"X-N": {"7"}, "Set-Cookie": {"a=1", "b=2"}}, response.Header); diff != "" {
		t.Error(diff)
	}
}

func FuzzResponse(f *testing.F) {
	f.Add(looseResponse)
	f.Fuzz(func(t *testing.T, text string) {
		var message fromListener
		if json.Unmarshal([]byte(text), &message) != nil || message.Response == nil {
			return
		}
		response, err := message.Response.response()
		if err != nil {
			return
		}
		for name, values := range response.Header {
			if stopsAtRelay(name) || !httpguts.ValidHeaderFieldValue(strings.Join(values, ",")) {
				t.Errorf("passed %q: %q", name, values)
			}
		}
	})
}

func FuzzOwnQuery(f *testing.F) {
	f.Add("a=1&sb-hc-token=secret&SB-HC-ID=1&%73b-hc-token=secret&b")
	f.Fuzz(func(t *testing.T, raw string) {
		query, _ := url.ParseQuery(ownQuery(raw))
		for name := range query {
			if strings.HasPrefix(name, parameterPrefix) {
				t.Errorf("passed %q", name)
			}
		}
	})
}
