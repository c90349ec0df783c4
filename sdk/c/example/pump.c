/* A device's main loop. Stop the gateway while it runs: nothing is lost.
 *
 * Usage: pump [MQTT_URL [READINGS]] */
#include <saltline.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

int main(int count, char **arguments) {
  const char *url = count > 1 ? arguments[1] : "mqtt://localhost:1883";
  int readings = count > 2 ? atoi(arguments[2]) : 100;
  saltline_options options = {.token = getenv("SALTLINE_TOKEN")};
  saltline_client *client;
  saltline_status status = saltline_open(&client, url, "spool", &options);

  for (int reading = 0; status == SALTLINE_OK && reading < readings; reading++) {
    saltline_metric metrics[] = {saltline_float("bar", 1.8f), saltline_int("strokes", reading),
                                 saltline_bool("running", true), saltline_text("mode", "eco")};
    status = saltline_write_now(client, "pump-1", metrics, 4);
    nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
  }
  if (status == SALTLINE_OK) {
    status = saltline_flush(client, 5000);
  }
  if (status != SALTLINE_OK) {
    fprintf(stderr, "%s%s\n", saltline_error(), status == SALTLINE_TIMEOUT ? "; the next run sends them" : "");
  }
  saltline_close(client);
  return status != SALTLINE_OK;
}
