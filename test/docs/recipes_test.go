package docs_test

import (
	"cmp"
	"context"
	"crypto/tls"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/Azure/azure-sdk-for-go/sdk/messaging/azservicebus"

	"example.com/halfway/internal/frontend/native"
	"example.com/halfway/internal/store/pgtest"
	"example.com/halfway/internal/testbed"
	"example.com/halfway/internal/testbed/assert"
	"example.com/halfway/internal/textfile"
	"example.com/halfway/test/tools/tunnelload/load"
)

// kitchen follows one recipe. Each machine is a user with a home of its own, and only
// host names and ports differ from what the page says.
type kitchen struct {
	*testing.T
	page     page
	heading  string
	swaps    []string // what the page says and what is typed, in turn
	machines map[string]testbed.Client
	running  map[string]*testbed.Process // what each machine last left running
	invite   string
}

func newKitchen(t *testing.T, heading string) *kitchen {
	t.Parallel()
	return &kitchen{
		T: t, page: readPage(t, "docs/recipes.md"), heading: heading,
		machines: map[string]testbed.Client{}, running: map[string]*testbed.Process{},
	}
}

func (k *kitchen) machine(name string) testbed.Client {
	if _, known := k.machines[name]; !known {
		k.machines[name] = newReader(k.T)
	}
	return k.machines[name]
}

func (k *kitchen) setenv(machine string, env ...string) {
	k.machines[machine] = k.machine(machine).With(env...)
}

// place gives a machine free ports for a node, and its host name a way there.
func (k *kitchen) place(machine string) {
	address := testbed.FreeAddress(k)
	k.setenv(machine, "HALFWAY_LISTEN="+address, "HALFWAY_ADMIN="+testbed.FreeAddress(k))
	k.swaps = append(k.swaps, machine+".example.com:7443", address, machine+".example.com", address)
}

// startRelay starts the node of the page's introduction, and returns its CA's file.
func (k *kitchen) startRelay() string {
	k.place("relay")
	k.run(k.page.block(k.T, "Recipes", "console", 0).lines())
	return filepath.Join(k.machine("relay").Getenv("HOME"), ".local/share/halfway/ca.pem")
}

// follow runs one of the recipe's blocks, and returns all that it printed.
func (k *kitchen) follow(index int) string {
	k.Helper()
	return k.run(k.page.block(k.T, k.heading, "console", index).lines())
}

func (k *kitchen) run(lines []string) string {
	k.Helper()
	var printed strings.Builder
	for _, line := range lines {
		name, command, _ := strings.Cut(line, "$ ")
		process := k.machine(name).Shell(strings.NewReplacer(append([]string{"INVITE", k.invite}, k.swaps...)...).Replace(command))
		if strings.HasSuffix(command, "&") {
			k.running[name] = process
		}
		k.invite = cmp.Or(regexp.MustCompile(`hw1_\S+`).FindString(process.Output()), k.invite)
		printed.WriteString(process.Output())
	}
	return printed.String()
}

func TestAContractorGetsSSHForAWeek(t *testing.T) {
	k := newKitchen(t, "Give a contractor ssh for a week")
	port, bin := startSSH(t)
	k.swaps, k.machines["contractor"] = []string{" 22 ", " " + port + " "}, newReader(t, bin)
	k.startRelay()
	assert.Contains(t, k.follow(0), "Linux\n")

	contractor := k.machine("contractor")
	if left := time.Until(testbed.JSON[native.Identity](contractor, "whoami").Expires); left.Round(time.Hour) != 7*24*time.Hour {
		t.Errorf("the key lasts %s", left)
	}
	contractor.Try("connect", "office/db", "-").Expect(t, 3, "covers only")
	k.follow(1)
	contractor.Try("connect", "office/ssh", "-").Expect(t, 3, "revoked")
}

func TestALaptopReceivesAWebhook(t *testing.T) {
	k := newKitchen(t, "Receive a webhook on a laptop")
	k.swaps = []string{":3000", ":" + startWebServer(t, "shop"), "--inspect ", "--inspect --inspect-address 0 "}
	k.setenv("sender", "CURL_CA_BUNDLE="+k.startRelay()) // in place of a public certificate
	printed := k.follow(0)
	assert.Equal(t, "answers to the sender and to the replay in "+printed, strings.Count(printed, `shop: POST /payments {"paid":true}`), 2)
}

func TestCurlAndGoReachSeveralSites(t *testing.T) {
	k := newKitchen(t, "Reach APIs at several sites")
	k.swaps = []string{":8081", ":" + startWebServer(t, "lyon"), ":8082", ":" + startWebServer(t, "oslo"), "1080", strconv.Itoa(testbed.FreePorts(t, 1))}
	k.startRelay()
	k.follow(0)
	assert.Contains(t, k.follow(1), "lyon: GET /stock", "oslo: GET /stock")

	program := filepath.Join(t.TempDir(), "stock")
	assert.OK(t, os.WriteFile(program+".go", []byte(k.page.block(t, k.heading, "go", 0).text), 0o600))
	build := exec.Command("go", "build", "-o", program, program+".go")
	build.Dir, build.Env = testbed.Root(t), append(os.Environ(), "CGO_ENABLED=0")
	if log, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, log)
	}
	assert.Contains(t, k.machine("cloud").Shell(program).Output(), "lyon: GET /stock", "oslo: GET /stock")
}

func TestAServiceBusApplicationMovesOver(t *testing.T) {
	k := newKitchen(t, "Move a Service Bus application over")
	trust := &tls.Config{RootCAs: assert.Must(textfile.ReadRoots(k.startRelay()))(t)}
	connectionString := regexp.MustCompile(`Endpoint=\S+`).FindString(k.follow(0))

	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	bus := assert.Must(azservicebus.NewClientFromConnectionString(connectionString, &azservicebus.ClientOptions{TLSConfig: trust}))(t)
	defer bus.Close(ctx)
	for _, entity := range []string{"orders", "events"} {
		message := &azservicebus.Message{Body: []byte("for " + entity), ApplicationProperties: map[string]any{"region": "eu"}}
		assert.OK(t, assert.Must(bus.NewSender(entity, nil))(t).SendMessage(ctx, message, nil))
	}
	assert.Contains(t, k.follow(1), "for events")
	received := assert.Must(assert.Must(bus.NewReceiverForQueue("orders", nil))(t).ReceiveMessages(ctx, 1, nil))(t)
	assert.Equal(t, "the order", string(received[0].Body), "for orders")
}

func TestThreeNodesAreUpgradedInTurn(t *testing.T) {
	k := newKitchen(t, "Run and upgrade three nodes")
	names, database := []string{"a", "b", "c"}, pgtest.Start(t).NewDatabase()
	for _, name := range names {
		k.place(name)
		k.setenv(name, "HALFWAY_STORE="+database)
	}
	k.follow(0)
	user := k.machine("a")
	user.Run("queue", "create", "orders")
	user.Run("send", "orders", "kept")
	backend := assert.Must(load.Serve("127.0.0.1:0"))(t)
	defer backend.Close()
	user.Serve("expose", "echo", backend.Addr(), "--no-direct")
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	held := assert.Must(load.Hold(ctx, user.Serve("connect", "echo", "--no-direct").Address, testbed.Patience, 20*time.Millisecond))(t)

	k.follow(1)
	version := strings.Fields(user.Run("version"))[1]
	for _, name := range names {
		assert.Equal(t, "the exit status of "+name, k.running[name].Stop(), 0)
		upgrade := k.page.block(t, k.heading, "console", 2)
		upgrade.text = strings.NewReplacer("a$", name+"$", "a.example", name+".example").Replace(upgrade.text)
		assert.Contains(t, k.run(upgrade.lines()), " "+version+" ")
		before := held.Verified()
		testbed.Eventually(t, "the connection carries more", func() bool { return held.Verified() > before })
	}
	cancel()
	assert.Must(held.Wait())(t)
	testbed.Eventually(t, "the message is still there", func() bool { return strings.Contains(user.Try("peek", "orders").Stdout, "kept") })
}
