// service SOCKET: a profile store over HTTP. PUT /KEY stores the body, GET /KEY returns it, and DELETE / ends it.
package main

import (
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"sync"
)

func main() {
	listener, err := net.Listen("unix", os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	var profiles sync.Map
	log.Fatal(http.Serve(listener, http.HandlerFunc(func(reply http.ResponseWriter, request *http.Request) {
		switch request.Method {
		case http.MethodPut:
			body, _ := io.ReadAll(request.Body)
			profiles.Store(request.URL.Path, string(body))
		case http.MethodGet:
			profile, _ := profiles.Load(request.URL.Path)
			_, _ = io.WriteString(reply, profile.(string))
		default:
			os.Exit(0)
		}
	})))
}
