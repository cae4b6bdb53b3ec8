/* What the daemon's files ask of each other. Functions that take a `void *context` are the core's effects. */
#pragma once

#include "daemon/network.h"
#include "daemon/state.h"

/* effects.c */
extern const effects_t daemon_effects;

/* ledgers.c: the ledger, and its spare copy during an upgrade */
int ledgers_open(daemon_t *daemon, problem_t *problem); /* leaves daemon->ledger NULL if there is none */
int ledgers_create(daemon_t *daemon, problem_t *problem);
int ledgers_make_spare_copy(daemon_t *daemon, problem_t *problem);
void ledgers_remove_spare(daemon_t *daemon);
void ledgers_destroy(daemon_t *daemon);
int ledgers_open_linked(const char *directory, const char *link, ledger_t **ledger, problem_t *problem);

/* configs.c */
kept_config_t *configs_add(daemon_t *daemon, config_t *config, uint64_t id, ledger_handle_t record);
kept_config_t *configs_store(daemon_t *daemon, config_t *config, problem_t *problem);
kept_config_t *configs_find(const daemon_t *daemon, const fleet_spec_t *spec);
void configs_refer(kept_config_t **reference, kept_config_t *config);
void configs_drop_unused(daemon_t *daemon);
void configs_free(daemon_t *daemon);

/* save.c */
int save_host_record(daemon_t *daemon, problem_t *problem);
int save_server_record(daemon_t *daemon, server_t *server, problem_t *problem);
void save_host(void *context);
int save_fleet(void *context, fleet_t *fleet, problem_t *problem);
int save_revision(void *context, revision_t *revision, problem_t *problem);
void save_server(void *context, server_t *server);
int save_allocation(void *context, allocation_t *allocation, problem_t *problem);
int save_party(void *context, party_t *party, problem_t *problem);
void forget_party(void *context, party_t *party);
void forget_fleet(void *context, fleet_t *fleet);
void forget_revision(void *context, revision_t *revision);
void forget_server(void *context, server_t *server);
void forget_allocation(void *context, allocation_t *allocation);
void free_extras(daemon_t *daemon);

/* rows.c. An attachment holds its row plus one, so that 0 is none; a row past the board's capacity is ignored. */
uint32_t row_take(daemon_t *daemon, paddock_board_table_t table, attachment_t *owner);
void row_give_back(daemon_t *daemon, paddock_board_table_t table, attachment_t *owner);
board_capacity_t rows_needed(const config_t *config);
void rows_make_room(daemon_t *daemon, board_capacity_t capacity);

/* show.c: the board's tables */
void show_host_row(const daemon_t *daemon, paddock_board_host_t *row);
void show_fleet_row(void *context, const fleet_t *fleet, paddock_board_fleet_t *row);
void show_host(daemon_t *daemon);
void show_fleet(void *context, fleet_t *fleet);
void show_revision(daemon_t *daemon, revision_t *revision);
void show_server(void *context, server_t *server);
void show_allocation(void *context, allocation_t *allocation);

/* announce.c: the event ring and the log */
void announce_note(void *context, const note_t *note);
__attribute__((format(printf, 4, 5))) void announce_host(daemon_t *daemon, const char *type, bool is_trouble,
                                                         const char *format, ...);

/* observe.c: services for events, metrics and the list of servers */
event_ring_t observe_event_ring(void *context);
bool observe_event_after(void *context, uint64_t sequence, paddock_board_event_t *event);
fleet_measures_t *observe_measures(const fleet_t *fleet);
const uint64_t *observe_admission_refusals(const fleet_t *fleet);
int observe_pid(const server_t *server);
bool observe_upstream(void *context, uint32_t number, paddock_board_upstream_t *row);

/* cells.c */
cell_plan_t cells_plan(daemon_t *daemon, const server_t *server);
void cells_watch(process_t *process);
void cells_unwatch(process_t *process);
void cells_on_doorbell(evutil_socket_t fd, short what, void *context);
int64_t cells_sample_interval_ms(const daemon_t *daemon);
void cells_sample(daemon_t *daemon, int64_t now_ms);
void cells_update_settings(daemon_t *daemon);

/* data.c: counters, labels and lists */
gauge_reading_t data_read_gauge(void *context, server_t *server, bool is_list, uint32_t number, const char *value);
const char *data_read_label(void *context, server_t *server, const char *key);
bool data_make_changes(void *context, server_t *server, const changes_t *changes, bool only_check);
void data_set_first_labels(daemon_t *daemon, server_t *server);
json_t *data_render(void *context, const server_t *server);

/* tickets.c */
int tickets_prepare_key(daemon_t *daemon, problem_t *problem);
void tickets_sign(void *context, const party_t *party, const member_record_t *member, char ticket[API_TICKET_SIZE]);
void tickets_fill_seat(void *context, const party_t *party, const member_record_t *member, uint64_t ended);
seat_reading_t tickets_read_seat(void *context, server_t *server, uint32_t slot, uint32_t seat);
bool tickets_swap_seat(void *context, server_t *server, uint32_t slot, uint32_t seat, uint64_t expected,
                       uint64_t desired);
int tickets_read_backfill(void *context, const allocation_t *allocation);
bool tickets_are_checked(void *context, server_t *server);
void tickets_count_refusals(server_t *server);

/* resources.c */
cgroup_limits_t resources_cgroup_limits(const fleet_spec_t *spec);
int resources_find_user(const fleet_spec_t *spec, user_t *user, problem_t *problem);
void resources_check(daemon_t *daemon, const config_t *config, problem_list_t *problems);
int resources_pin(process_t *process, const fleet_spec_t *spec, problem_t *problem);
bool resources_memory_is_short(void *context);

/* paths.c */
#define CONSOLE_FOLDER "stdin"
int path_of_console(const daemon_t *daemon, const char *server, char path[PATH_MAX], problem_t *problem);
int path_in_runtime_dir(const daemon_t *daemon, const char *name, char path[PATH_MAX], problem_t *problem);
int path_of_log_dir(const daemon_t *daemon, const config_t *config, char path[PATH_MAX], problem_t *problem);
int path_of_data_dir(const config_t *config, char path[PATH_MAX], problem_t *problem);
int path_of_data(const config_t *config, const server_t *server, char path[PATH_MAX], problem_t *problem);

/* disks.c */
void disks_look(daemon_t *daemon, int64_t now_ms);

/* launch.c */
int launch_server(void *context, server_t *server, problem_t *problem);
void launch_note_allocation(daemon_t *daemon, const fleet_t *fleet);

/* processes.c */
process_t *process_new(daemon_t *daemon, server_t *server);
void process_watch(process_t *process);
void process_listen_for_exit(process_t *process);
bool process_may_linger(const process_t *process);
void process_report_exit(process_t *process);
void process_bury(process_t *process);
void process_clear_away(process_t *process);
void process_free(process_t *process);
void processes_signal(void *context, server_t *server, int signal_number);
int processes_console(void *context, server_t *server, const char *line, problem_t *problem);
bool processes_is_known(void *context, pid_t pid);
bool processes_has_server(void *context, const char *id);

/* tend.c: work on processes that is soon over */
void tend_soon(daemon_t *daemon);
bool tend_sweep(daemon_t *daemon);
void tend_on_timer(evutil_socket_t fd, short what, void *context);

/* restore.c and adopt.c */
int restore_core(daemon_t *daemon, problem_t *problem);
int adopt_processes(daemon_t *daemon, problem_t *problem);
void adopt_carry_on(daemon_t *daemon);

/* reload.c */
config_t *reload_read(daemon_t *daemon);
void reload_log_problems(const daemon_t *daemon);
int reload_apply(daemon_t *daemon, config_t *config, json_t *changes, problem_t *problem);
int reload_now(void *context, json_t *lines);

/* service.c: what systemd is told */
void service_report_stopping(daemon_t *daemon, int64_t now_ms);
void service_report_status(daemon_t *daemon);

/* signals.c */
int signals_take_over(problem_t *problem);
void signals_ask_to_stop(daemon_t *daemon);
void signals_on_readable(evutil_socket_t fd, short what, void *context);

/* loop.c */
int loop_open(daemon_t *daemon, problem_t *problem);
int loop_prepare_api(daemon_t *daemon, problem_t *problem);
int loop_serve(daemon_t *daemon, problem_t *problem);
void loop_run(daemon_t *daemon);
void loop_close(daemon_t *daemon);

/* upgrade.c */
#define PROBE_APPROVAL "can take over" /* what a probe prints, in every release */
void upgrade_request(void *context, http_request_t *request, const char *binary);
bool upgrade_owns(const daemon_t *daemon, pid_t pid);
void upgrade_execute(daemon_t *daemon); /* returns only if it could not */
void upgrade_abandon(daemon_t *daemon);

/* life.c */
daemon_t *daemon_new(const daemon_options_t *options, problem_t *problem);
int daemon_lock_directory(daemon_t *daemon, problem_t *problem);
int daemon_survey_machine(daemon_t *daemon, problem_t *problem);
int daemon_start(daemon_t *daemon, config_t *config, problem_t *problem);
void daemon_remove_traces(daemon_t *daemon);
void daemon_free(daemon_t *daemon);
