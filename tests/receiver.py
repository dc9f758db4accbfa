"""An HTTP receiver on loopback that keeps what it is sent."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Receiver:
    def __init__(self):
        self.status, self.attempts, self.messages, self.paths = 200, [], [], []
        receiver = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                body, status = self.rfile.read(int(self.headers["content-length"])), receiver.status
                receiver.attempts.append((dict(self.headers), body))
                if status == 200:
                    receiver.paths.append(self.path)
                    receiver.messages.append(json.loads(body))
                self.send_response(status)
                self.end_headers()
                self.wfile.write(b'{"requestId": "1"}')  # Opsgenie's clients look for one

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}/hook"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
