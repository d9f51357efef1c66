"""A Django site, an asyncio server and a NumPy job. `shop.py NAME SECONDS` runs one under load."""

import asyncio
import json
import os
import socket
import subprocess
import sys
import time
import urllib.request

PAGE = "{% for user in users %}<li>{{ user.username|title }} {{ user.date_joined }}{% endfor %}"


def site():
    import django
    from django.conf import settings
    from django.core.management import call_command
    from django.core.wsgi import get_wsgi_application
    from django.http import HttpResponse
    from django.template import Context, Engine
    from django.urls import path

    settings.configure(
        ALLOWED_HOSTS=["127.0.0.1"],
        DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "shop.db"}},
        INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
        MIDDLEWARE=["django.middleware.gzip.GZipMiddleware"],
        ROOT_URLCONF=__name__,
        SECRET_KEY="none",
    )
    django.setup()
    from django.contrib.auth.models import User

    call_command("migrate", verbosity=0)
    User.objects.bulk_create(User(username=f"user {number}") for number in range(50))
    django.db.connections.close_all()
    page = Engine().from_string(PAGE)

    def list_users(request):
        return HttpResponse(page.render(Context({"users": User.objects.order_by("username")})))

    globals()["urlpatterns"] = [path("", list_users)]
    return get_wsgi_application()


def django_under_gunicorn(seconds):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        options = f"--preload --workers 2 --threads 2 --bind fd://{listener.fileno()}".split()
        options += ["--pythonpath", os.path.dirname(__file__), "--log-level", "error"]
        command = [sys.executable, "-m", "gunicorn", *options, "shop:site()"]
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with subprocess.Popen(command, pass_fds=[listener.fileno()]) as server:
            try:
                for _ in range(int(seconds * 150)):
                    with opener.open(f"http://127.0.0.1:{listener.getsockname()[1]}/") as answer:
                        assert b"User 49" in answer.read()
            finally:
                server.terminate()


async def answer(reader, writer):
    async for line in reader:
        writer.write(json.dumps(sorted(json.loads(line), key=lambda it: -it)).encode() + b"\n")
        await writer.drain()
    writer.close()


async def ask(port, end):
    reader, writer = await asyncio.open_connection("127.0.0.1", port)
    while time.process_time() < end:
        writer.write(json.dumps(list(range(50))).encode() + b"\n")
        assert json.loads(await asyncio.wait_for(reader.readline(), 60))[0] == 49
    writer.close()


async def serve(seconds):
    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        port = server.sockets[0].getsockname()[1]
        await asyncio.gather(*(ask(port, time.process_time() + seconds) for _ in range(8)))


def asyncio_server(seconds):
    asyncio.run(serve(seconds))


def numpy_job(seconds):
    import numpy

    random, end = numpy.random.default_rng(1), time.thread_time() + seconds
    while time.thread_time() < end:
        table = random.normal(size=(200, 200))
        numpy.linalg.solve(table @ table.T, numpy.sort(table, axis=1))
        numpy.fft.fft2(numpy.exp(table))
        numpy.apply_along_axis(lambda row: numpy.median(row), 1, table)


def pytest_run(seconds):
    with open("test_sums.py", "w") as tests:
        tests.write(
            "import pytest\n"
            f"@pytest.mark.parametrize('n', range({int(seconds * 800)}))\n"
            "def test_sum(n, monkeypatch): assert sum(range(n)) == n * (n - 1) // 2\n"
        )
    subprocess.run([sys.executable, "-m", "pytest", "-q", "test_sums.py"], check=True)


if __name__ == "__main__":
    globals()[sys.argv[1]](float(sys.argv[2]))
