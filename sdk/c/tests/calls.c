/* Makes every call, well and badly, for the sanitizers to watch. Usage: calls MQTT_URL
 *
 * It writes 4,000 points of "threads", and waits for a command to "valve". */
#include <assert.h>
#include <math.h>
#include <pthread.h>
#include <saltline.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define TIME 1700000000000000000
#define FAR 4000000000000000000

static saltline_client *client;
static atomic_int next_number;

static void *write_some(void *unused) {
  for (int step = 0; step < 1000; step++) {
    int number = next_number++;
    saltline_metric metrics[] = {saltline_int("n", number), saltline_double("gap", NAN)};
    assert(saltline_write_point(client, "threads", TIME + number, metrics, 2) == SALTLINE_OK);
  }
  assert(saltline_flush(client, 60000) == SALTLINE_OK);
  return unused;
}

static bool take_command(void *context, const char *device_id, const char *json) {
  sigset_t blocked;
  assert(pthread_sigmask(SIG_BLOCK, NULL, &blocked) == 0 && sigismember(&blocked, SIGPIPE));
  *(atomic_bool *)context = !strcmp(device_id, "valve") && !strcmp(json, "{\"open\":true}");
  return true;
}

static void note_time(void *context, const char *device_id, int64_t time_ns) {
  assert(!strcmp(device_id, "ahead"));
  *(int64_t *)context = time_ns;
}

static void misuse(const char *url) {
  saltline_client *other = client;
  saltline_metric one = saltline_bool("on", true), unmade = {.name = "x"}, bad[] = {one, saltline_text("t", NULL)};
  assert(saltline_open(&other, url, "spool", NULL) == SALTLINE_SPOOL_LOCKED && other == NULL);
  assert(saltline_open(&other, "http://a", "other", NULL) == SALTLINE_MISUSE);
  assert(saltline_open(&other, url, "other", &(saltline_options){.ca_file = "none.pem"}) == SALTLINE_MISUSE);
  assert(strstr(saltline_error(), "none.pem"));
  assert(saltline_open(NULL, url, "other", NULL) == SALTLINE_MISUSE);
  assert(saltline_write_now(NULL, "a", &one, 1) == SALTLINE_MISUSE);
  assert(saltline_write_now(client, NULL, &one, 1) == SALTLINE_MISUSE);
  assert(saltline_write_now(client, "\xff", &one, 1) == SALTLINE_MISUSE && strstr(saltline_error(), "UTF-8"));
  assert(saltline_write_now(client, "a", &unmade, 1) == SALTLINE_MISUSE);
  assert(saltline_write_now(client, "a", bad, 2) == SALTLINE_MISUSE);
  assert(saltline_write_now(client, "a", NULL, 3) == SALTLINE_INVALID_POINT);
  assert(saltline_write_point(client, "a", TIME / 1000000000, &one, 1) == SALTLINE_INVALID_POINT);
  assert(saltline_get_stats(client, NULL) == SALTLINE_MISUSE && saltline_close(NULL) == SALTLINE_OK);

  int outcome;
  if (fork() == 0) {
    _exit(saltline_sync(client) != SALTLINE_MISUSE || saltline_close(client) != SALTLINE_OK);
  }
  assert(wait(&outcome) > 0 && outcome == 0);
  assert(saltline_open(&other, url, "spool", NULL) == SALTLINE_SPOOL_LOCKED);
}

int main(int count, char **arguments) {
  static atomic_bool has_command;
  saltline_options options = {.command_device_id = "valve", .on_command = take_command, .context = &has_command};
  assert(count == 2 && saltline_open(&client, arguments[1], "spool", &options) == SALTLINE_OK);
  pthread_t threads[4];
  for (int at = 0; at < 4; at++) {
    assert(pthread_create(threads + at, NULL, write_some, NULL) == 0);
  }
  for (int at = 0; at < 4; at++) {
    assert(pthread_join(threads[at], NULL) == 0);
  }
  for (int step = 0; step < 6000 && !has_command; step++) {
    usleep(10000);
  }
  assert(has_command);
  misuse(arguments[1]);

  int64_t listed = 0;
  saltline_stats stats;
  saltline_metric one = saltline_bool("on", true);
  assert(saltline_write_point(client, "ahead", FAR, &one, 1) == SALTLINE_OK);
  assert(saltline_flush(client, 60000) == SALTLINE_REFUSED && strstr(saltline_error(), "time_in_future"));
  assert(saltline_list_refused(client, 9, note_time, &listed) == SALTLINE_OK && listed == FAR);
  assert(saltline_discard_refused(client, NULL, FAR, INT64_MAX) == SALTLINE_OK);
  assert(saltline_get_stats(client, &stats) == SALTLINE_OK);
  assert(stats.stored == 4000 && stats.discarded == 1 && stats.refused == 0);
  return saltline_close(client);
}
