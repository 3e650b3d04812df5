package dial

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/base64"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"golang.org/x/net/http/httpproxy"
	"golang.org/x/net/proxy"

	"example.com/halfway/internal/fault"
)

type proxyFunc func(*url.URL) (*url.URL, error)

func proxyFromEnvironment() (proxyFunc, error) {
	config := httpproxy.FromEnvironment()
	config.HTTPSProxy = cmp.Or(config.HTTPSProxy, os.Getenv("ALL_PROXY"), os.Getenv("all_proxy"))
	if setting := config.HTTPSProxy; setting != "" {
		if !strings.Contains(setting, "://") {
			setting = "http://" + setting
		}
		// The parser's own error would quote part of the password.
		u, err := url.Parse(setting)
		if err != nil || u.Hostname() == "" || strings.Contains(setting, "@") != (u.User != nil) || u.Fragment != "" {
			return nil, fault.New(fault.Invalid, "HTTPS_PROXY is not a usable URL; write http://USER:PASSWORD@HOST:PORT, "+
				"and percent-encode special characters in the password (# is %%23, @ is %%40, : is %%3A, / is %%2F)")
		}
		if defaultProxyPort(u.Scheme) == "" {
			return nil, fault.New(fault.Invalid, "HTTPS_PROXY must start with http://, https:// or socks5://")
		}
	}
	return config.ProxyFunc(), nil
}

func defaultProxyPort(scheme string) string {
	return map[string]string{"http": "80", "https": "443", "socks5": "1080", "socks5h": "1080"}[scheme]
}

// Proxy returns the proxy through which address is reached, or nil. It may hold a
// password: print only its Host.
func (n *Node) Proxy(address string) *url.URL {
	via, _ := n.proxy(&url.URL{Scheme: "https", Host: address}) // fails only for http:// under CGI
	return via
}

// TCP dials a node at address, through the proxy if there is one. The name is
// resolved afresh each time.
func (n *Node) TCP(ctx context.Context, address string) (conn net.Conn, err error) {
	via := n.Proxy(address)
	if via == nil {
		if conn, err = new(net.Dialer).DialContext(ctx, "tcp", address); err != nil {
			return nil, fault.New(fault.Unavailable, "cannot reach the node at %s: %w; check that it is running, or run `halfway doctor`", address, err)
		}
		return conn, nil
	}
	proxyAddress := net.JoinHostPort(via.Hostname(), cmp.Or(via.Port(), defaultProxyPort(via.Scheme)))
	if strings.HasPrefix(via.Scheme, "socks") {
		conn, err = dialSOCKS(ctx, via, proxyAddress, address)
	} else {
		conn, err = dialConnect(ctx, via, proxyAddress, address)
	}
	if err != nil {
		return nil, fault.New(fault.Unavailable, "cannot reach the node at %s through the proxy %s: %w", address, proxyAddress, err)
	}
	return conn, nil
}

func dialSOCKS(ctx context.Context, via *url.URL, proxyAddress, address string) (net.Conn, error) {
	var auth *proxy.Auth
	if via.User != nil {
		password, _ := via.User.Password()
		auth = &proxy.Auth{User: via.User.Username(), Password: password}
	}
	dialer, err := proxy.SOCKS5("tcp", proxyAddress, auth, new(net.Dialer))
	withContext, ok := dialer.(proxy.ContextDialer)
	if !ok {
		return nil, err
	}
	return withContext.DialContext(ctx, "tcp", address)
}

func dialConnect(ctx context.Context, via *url.URL, proxyAddress, address string) (net.Conn, error) {
	dial := new(net.Dialer).DialContext
	if via.Scheme == "https" {
		dial = new(tls.Dialer).DialContext
	}
	conn, err := dial(ctx, "tcp", proxyAddress)
	if err != nil {
		return nil, err
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })
	if err = requestTunnel(conn, via, address); !stop() || err != nil {
		_ = conn.Close()
		return nil, cmp.Or(ctx.Err(), err)
	}
	return conn, nil
}

func requestTunnel(conn net.Conn, via *url.URL, address string) error {
	request := &http.Request{Method: http.MethodConnect, URL: &url.URL{Opaque: address}, Host: address, Header: http.Header{}}
	if via.User != nil {
		password, _ := via.User.Password()
		request.Header.Set("Proxy-Authorization", "Basic "+base64.StdEncoding.EncodeToString([]byte(via.User.Username()+":"+password)))
	}
	if err := request.Write(conn); err != nil {
		return err
	}
	// The reader swallows nothing, since a node never speaks first.
	response, err := http.ReadResponse(bufio.NewReader(conn), request) // the body is the tunnel
	switch {
	case err != nil:
		return err
	case response.StatusCode == http.StatusProxyAuthRequired:
		return errors.New("it answered 407 Proxy Authentication Required; check the user and password in HTTPS_PROXY")
	case response.StatusCode/100 != 2:
		return fmt.Errorf("it answered %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	}
	return nil
}
