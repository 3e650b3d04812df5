package console_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
)

func TestLongListsAndBodiesAreCut(t *testing.T) {
	t.Parallel()
	node := testbed.StartNode(t)
	node.Operator.Run("queue", "create", "q")
	node.Operator.WithInput(strings.Repeat("x", 16<<10+1)+"\n"+strings.Repeat("short\n", 20)).Run("send", "q", "--lines")
	client, token := node.HTTP(), node.Operator.Token("/")
	for i := range 199 { // beside the two that a node starts with
		made := testbed.Fetch(t, client, http.MethodPost, node.URL("/$api/keys"),
			fmt.Sprintf(`{"name": "k%d", "rights": "send", "expires": %q}`, i, time.Now().Add(10*time.Minute).Format(time.RFC3339)), "Authorization", token)
		assert.Same(t, "making a key", made.Status/100, 2)
	}

	b := signedIn(t, node.Operator)
	b.open("Keys")
	b.see(".note", "Showing 200 of 201")
	b.open("Messaging")
	b.press("q")
	b.see(".message", "first 16")
	assert.Same(t, "the messages shown, and the first one's length",
		b.eval(`[document.querySelectorAll(".message").length, document.querySelector(".message pre").textContent.length]`), "20,16384")
	b.press("Next")
	b.await(`document.querySelectorAll(".message").length === 1`)
}
