package main

import (
	"crypto/rand"
	"fmt"
	"net"
	"os"
	"os/exec"
	"os/user"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"example.com/halfway/internal/testbed"
)

// tunnel is a running way to a backend.
type tunnel struct {
	entrance string
	relay    int   // the process in the middle
	agents   []int // those at the ends
}

// tunnelSites says where the three parts of a tunnel run. Each site is the prefix
// of its commands.
type tunnelSites struct {
	relay, listener, consumer []string
	relayIP                   string
}

func loopbackSites() tunnelSites { return tunnelSites{relayIP: "127.0.0.1"} }

func commandAt(site []string, words ...string) *exec.Cmd {
	words = slices.Concat(site, words)
	command := exec.Command(words[0], words[1:]...)
	command.Env = []string{"PATH=" + os.Getenv("PATH")} // no proxy, no agent socket
	return command
}

func (s tunnelSites) startNode(b *Bench, flags ...string) *testbed.Node {
	machine := testbed.NewClient(b)
	machine.Prefix = s.relay
	address := net.JoinHostPort(s.relayIP, strconv.Itoa(testbed.FreePorts(b, 2)))
	return machine.StartNode(append([]string{"--listen", address, "--host", s.relayIP}, flags...)...)
}

// halfway starts a node, expose and connect, the last two with flags.
func (s tunnelSites) halfway(b *Bench, backend string, flags ...string) (tunnel, testbed.Service) {
	node := s.startNode(b)
	listener, consumer := node.Operator, node.Operator
	listener.Prefix, consumer.Prefix = s.listener, s.consumer
	expose := listener.Serve(append([]string{"expose", "bench", backend}, flags...)...)
	connect := consumer.Serve(append([]string{"connect", "bench"}, flags...)...)
	return tunnel{connect.Address, node.PID(), []int{expose.PID(), connect.PID()}}, connect
}

// openSSH starts an sshd and `ssh -R`, and if private `ssh -L` as well.
func (s tunnelSites) openSSH(b *Bench, backend string, private bool) tunnel {
	key := filepath.Join(b.TempDir(), "key") // the host's and the user's
	b.Must(exec.Command("ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key).Run())
	publicKey, err := os.ReadFile(key + ".pub")
	b.Must(err)
	me, err := user.Current()
	b.Must(err)
	if me.Uid == "0" {
		b.Must(os.MkdirAll("/run/sshd", 0o755)) // made by the service, which may never have run
	}
	sshd, err := exec.LookPath("sshd")
	if err != nil {
		sshd = "/usr/sbin/sshd"
	}
	port := strconv.Itoa(b.FreeAddress().Port)
	config := b.WriteFile("sshd_config", fmt.Sprintf(`ListenAddress %s:%s
HostKey %s
AuthorizedKeysFile %[3]s.pub
AuthenticationMethods publickey
StrictModes no
PidFile none
Compression no
`, s.relayIP, port, key))
	server := testbed.Start(b, commandAt(s.relay, sshd, "-D", "-e", "-f", config))
	server.AwaitLog("Server listening")

	knownHosts := b.WriteFile("known_hosts", "* "+string(publicKey))
	forward := func(site []string, direction, from, to string) int {
		// AES-GCM is its fastest cipher, and Halfway's. The idle session is for
		// fairness too: with -N, ssh leaves Nagle's algorithm on and opens about 30
		// connections a second.
		command := commandAt(site, "ssh", "-F", "none", "-i", key, "-p", port, "-l", me.Username, "-c", "aes128-gcm@openssh.com",
			"-o", "BatchMode=yes", "-o", "ExitOnForwardFailure=yes", "-o", "UserKnownHostsFile="+knownHosts,
			direction, from+":"+to, s.relayIP, "echo ready; exec cat")
		_, err := command.StdinPipe() // open until ssh ends
		b.Must(err)
		client := testbed.Start(b, command)
		testbed.Eventually(b, "ssh has logged in", func() bool {
			if client.Exited() {
				b.Fatalf("ssh ended")
			}
			return strings.Contains(client.Output(), "ready")
		})
		return client.PID()
	}
	t := tunnel{entrance: b.FreeAddress().String(), relay: server.PID()}
	t.agents = []int{forward(s.listener, "-R", t.entrance, backend)}
	if private {
		middle := t.entrance
		t.entrance = b.FreeAddress().String()
		t.agents = append(t.agents, forward(s.consumer, "-L", t.entrance, middle))
	}
	return t
}

// frpTunnels starts frp on loopback in both of its fast settings, if it is on PATH.
// Each is the better one for some figures.
func frpTunnels(b *Bench, backend string, private bool) map[string]tunnel {
	if _, err := exec.LookPath("frps"); err != nil {
		b.Logf("frp is left out: frps is not on PATH")
		return nil
	}
	return map[string]tunnel{peerFrp: startFrp(b, backend, private, true), peerFrpNoMux: startFrp(b, backend, private, false)}
}

func startFrp(b *Bench, backend string, private, mux bool) tunnel {
	server, entrance, secret := b.FreeAddress(), b.FreeAddress(), rand.Text()
	_, backendPort, _ := net.SplitHostPort(backend)
	start := func(program, ready, config string) int {
		config = fmt.Sprintf("auth.token = %q\ntransport.tcpMux = %t\n%s\n", secret, mux, config)
		p := testbed.Start(b, commandAt(nil, program, "-c", b.WriteFile(program+".toml", config)))
		testbed.Eventually(b, program+" has started", func() bool { return strings.Contains(p.Output(), ready) })
		return p.PID()
	}
	// No case asks for STUN; the setting replaces a default that names a public server.
	client := fmt.Sprintf("serverAddr = '127.0.0.1'\nserverPort = %d\nnatHoleStunServer = '%s'\ntransport.poolCount = 16\n", server.Port, server)
	proxy := client + "[[proxies]]\nname = 'bench'\nlocalIP = '127.0.0.1'\nlocalPort = " + backendPort + "\n"
	secretTCP := fmt.Sprintf("type = 'stcp'\nsecretKey = %q\n", secret)

	t := tunnel{entrance: entrance.String()}
	t.relay = start("frps", "started successfully", fmt.Sprintf(
		"bindAddr = '127.0.0.1'\nbindPort = %d\ntransport.tls.force = true\ntransport.maxPoolCount = 16", server.Port))
	if private {
		visitor := fmt.Sprintf("[[visitors]]\nname = 'visitor'\nserverName = 'bench'\nbindAddr = '127.0.0.1'\nbindPort = %d\n", entrance.Port)
		t.agents = []int{start("frpc", "start proxy success", proxy+secretTCP), start("frpc", "start visitor success", client+visitor+secretTCP)}
	} else {
		t.agents = []int{start("frpc", "start proxy success", fmt.Sprintf("%stype = 'tcp'\nremotePort = %d", proxy, entrance.Port))}
	}
	return t
}

func awaitDirect(connect testbed.Service) {
	for route := ""; route != "direct"; {
		route = connect.Event("route")["route"]
	}
}
